#!/bin/bash
# guest_pacing.sh BUILD: the half of compare's part "kernel_pacing" that runs inside ib-guest.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"

# measure SIDE MAXSMPS: 4 is the default, which ours widens.
measure() {
  new_fabric
  madbind fault --attach guest service-time 16ms
  madbind fault --attach guest smp-queue 8
  rm -f /var/cache/opensm/* sm.log
  local start=$EPOCHREALTIME
  start_sm "$1" vib0 --once --maxsmps "$2" -f sm.log
  wait "$sm"
  echo "kernel_$1_$2 $(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  has sm.log 'SUBNET UP'
  [[ $1 == stock ]] || same "the overruns" "$(madbind status --attach guest --json | jq .drops.smp_overrun)" 0
  madbind fault --attach guest heal
  dump_fts -n >"$1.tables"
  has "$1.tables" 'valid lids dumped'
}

# Once each, since the devices set the pace. With a wider window than they hold, the stock library overruns them.
measure ours 4
for window in 4 8; do
  measure stock $window
  cmp stock.tables ours.tables
done
