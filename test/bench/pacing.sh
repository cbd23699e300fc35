# shellcheck shell=bash
# The parts of compare in which simulated devices take time. Both libraries run on the same served fabric, the stock
# one through the drop-in libibumad, which does not pace.

usual='madbind fault service-time 250us; madbind fault smp-queue 8'

# sweep LIBRARY HOSTS FAULTS MAXSMPS [SECONDS]: opensm from nothing to SUBNET UP, after the shell commands FAULTS.
# It sets seconds, overruns and errors. It fails unless the subnet is up in time, with the tables of the stock
# library's first sweep of those hosts, with the same ones silent.
sweep() {
  local options=(--fabric "fat-tree:$2") start end
  [[ $1 == ours ]] || options+=(--keep-osmvendor)
  rm -f sm.log guid2* neighbors outcome
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 madbind run "${options[@]}" -- bash -ec "$3"'
    start=$EPOCHREALTIME
    timeout --foreground -s KILL "$2" opensm -o --maxsmps "$1" -f sm.log >/dev/null || exit 0
    echo "$start $EPOCHREALTIME $(madbind status --json | jq .drops.smp_overrun)" >outcome
    madbind fault heal
    dump_fts -n' - "$4" "${5:-900}"
  [[ -f outcome ]] || return 1
  read -r start end overruns <outcome
  seconds=$(awk "BEGIN { print $end - $start }")
  errors=$(grep -c 'ERR ' sm.log || true)
  grep -q 'SUBNET UP' sm.log || return 1
  has out 'valid lids dumped'
  local tables=tables.$2
  [[ $3 != *silence* ]] || tables+=.hung
  [[ -f $tables || $1 == ours ]] || cp out "$tables"
  cmp -s out "$tables"
}

# paced FIGURE HOSTS FAULTS [MAXSMPS]
paced() {
  for _ in $(rounds); do
    sweep ours "$2" "$3" "${4:-256}" || fail "the subnet did not come up, or its tables differ, after: $3"
    note "$1" "$seconds"
    note "$1_trouble" $((overruns + errors))
  done
}

# stock_at_best FIGURE HOSTS FAULTS SECONDS: one sweep for each window, which is cut short once it cannot be the best.
# If none ends within SECONDS, that is the figure. It sets best.
stock_at_best() {
  local window least=$4
  best="or more, with any --maxsmps"
  for window in 8 16 32 64 256 4 2; do
    sweep stock "$2" "$3" $window "$least" || continue
    least=$seconds
    best="with --maxsmps $window"
  done
  note "$1" "$least"
}

# reroute LIBRARY MAXSMPS: opensm is stopped while the cables are pulled, so that one sweep sees them all gone.
reroute() {
  local options=(--fabric fat-tree:3888 --sm --sm-log sm.log --sm-arg "--maxsmps $2")
  [[ $1 == ours ]] || options+=(--keep-osmvendor)
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 madbind run "${options[@]}" -- bash -ec "$usual"'
    sm=$(madbind status --json | jq ".clients[] | select(.is_sm).pid")
    kill -STOP "$sm"
    for port in $(seq 36); do madbind fault unlink spine2 "$port"; done
    start=$EPOCHREALTIME
    kill -CONT "$sm"
    until (($(grep -c "SUBNET UP" sm.log) > 1)); do sleep 0.05; done
    awk "BEGIN { print $EPOCHREALTIME - $start }"
    kill -KILL "$sm"
    madbind fault service-time 0
    smpquery nodedesc "$(ibnetdiscover -p | awk "/^CA/ { last = \$2 } END { print last }")" >far'
  has far 'host[0-9]+'
  note "reroute_$1" "$(<out)"
}

part_pacing() {
  needs dump_fts
  for _ in $(rounds); do
    sweep stock 648 "$usual" 4
    note stock_default "$seconds"
    sweep ours 648 "$usual" 4
    note ours_default "$seconds"
  done
  paced paced_648 648 "$usual"
  stock_at_best stock_648 648 "$usual" 60
  ratio "648 hosts: stock by default / paced" stock_default paced_648 '>=' 5 s
  ratio "648 hosts: stock at its best / paced" stock_648 paced_648 '>=' 4 "s $best"
  ratio "648 hosts, default options: stock / ours" stock_default ours_default '>=' 0.97 s

  local hung="$usual; madbind fault silence spine3; for host in \$(seq 35 35 648); do madbind fault silence host\$host; done"
  sweep stock 648 "$hung" 4
  note stock_hung_default "$seconds"
  paced paced_hung 648 "$hung"
  ratio "a spine and 18 hosts hung: stock by default / paced" stock_hung_default paced_hung '>=' 1 s

  local slow_relay="$usual; madbind fault relay-time 115us"
  sweep stock 144 "$slow_relay" 4
  note stock_slow_relay "$seconds"
  paced paced_slow_relay 144 "$slow_relay"
  ratio "144 hosts, relaying takes 115us: stock by default / paced" stock_slow_relay paced_slow_relay '>=' 1 s

  stock_at_best stock_3888 3888 "$usual" 300
  for _ in $(rounds); do
    ROUNDS=1 paced paced_3888 3888 "$usual"
    ROUNDS=1 paced timeless_3888 3888 true
  done
  ratio "3,888 hosts: stock at its best / paced" stock_3888 paced_3888 '>=' 3 "s $best"
  ratio "3,888 hosts: paced / with devices that take no time" paced_3888 timeless_3888 '<=' 1.3 s
  ROUNDS=1 paced unbounded_3888 3888 "$usual; madbind fault smp-queue 2" 0
  row "3,888 hosts, depth 2, --maxsmps 0: overruns and ERRs" "$(median unbounded_3888_trouble)" == 0

  reroute stock 8
  reroute ours 256
  ratio "rerouting 3,888 hosts: stock at 8 / paced" reroute_stock reroute_ours '>=' 1 s
}

# never_slower TEXT FAULTS [GAIN]: the stock library gets our time multiplied by twice that gain, and no more.
never_slower() {
  local figure=${1//[^a-z0-9]/_}
  paced "$figure" 648 "$2"
  stock_at_best "stock_$figure" 648 "$2" "$(awk "BEGIN { print 2 * ${3:-1} * $(median "$figure") }")"
  ratio "$1: stock at its best / paced" "stock_$figure" "$figure" '>=' "${3:-1}" "s $best"
  [[ $2 =~ loss|relay|queue\ 1$ ]] && return
  ROUNDS=1 paced "$figure" 648 "$2" 0
  note trouble "$(awk '{ sum += $1 } END { print sum }' "figure.${figure}_trouble")"
}

part_devices() {
  needs dump_fts
  sweep stock 648 true 4
  local time depth
  for time in 50us 250us 2ms; do
    for depth in 1 2 8 32; do
      never_slower "$time, depth $depth" "madbind fault service-time $time; madbind fault smp-queue $depth"
    done
  done
  never_slower "hosts 25us, switches 250us" \
    "$usual; for host in \$(seq 648); do madbind fault service-time 25us --node host\$host; done"
  never_slower "1% loss" "$usual; madbind fault loss 0.01" 2
  never_slower "relaying takes 20us" "$usual; madbind fault relay-time 20us" 2
  row "depth 2 or more, also --maxsmps 0: overruns and ERRs" "$(awk '{ sum += $1 } END { print sum }' figure.trouble)" == 0
}

# The guest's clock is the real one here, since the devices' is. They are slow, to stand out from an emulated CPU.
part_kernel_pacing() {
  local figure value
  RDMA_GUEST_TIMEOUT=3000 exits 0 "${source_dir:?}/test/guest/ib-guest" --fabric fat-tree:144 --node host1 \
    bash "$source_dir/test/bench/guest_pacing.sh" "$MADBIND_BUILD"
  while read -r figure value; do note "$figure" "$value"; done <out
  ratio "on a kernel, 144 hosts, 16 ms: stock by default / paced" kernel_stock_4 kernel_ours_256 '>=' 1 s
  ratio "on a kernel, 144 hosts, 16 ms: stock at 8 / paced" kernel_stock_8 kernel_ours_256 '>=' 1 s
}
