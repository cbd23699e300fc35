#!/bin/bash
# guest_storm.sh BUILD: the half of compare's part "kernel_storm" that runs inside ib-guest. The SA can answer 100
# queries a second. One host asks 500 times a second and another 20, and the kernel repeats their queries.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"

for side in stock tuned ours; do
  new_fabric
  rm -f /var/cache/opensm/* sm.log
  : >opensm.conf
  [[ $side != tuned ]] || echo 'max_msg_fifo_timeout 2' >opensm.conf
  SA_CAPACITY=100 SA_THREADS=4 LD_PRELOAD=$MADBIND_BUILD/test/libslow_sa.so start_sm "${side/tuned/stock}" vib0 -F opensm.conf -f sm.log
  eventually grep -qs 'SUBNET UP' sm.log
  lids=$(grep -c '^0x' /var/cache/opensm/guid2lid)
  echo $((EPOCHSECONDS + 2)) >start
  sa_asker start 500 8 "$lids" path vib1 >/dev/null &
  flooder=$!
  sa_asker start 20 8 "$lids" path vib2 >asked
  wait $flooder
  awk -v side=$side '$1 + 0 >= 2 { ++begun; if ($2 >= 0) ++good } END { print "kernel_answered_" side, 100 * good / begun }' asked
  kill -KILL "$sm"
  wait "$sm" 2>/dev/null || true
done
