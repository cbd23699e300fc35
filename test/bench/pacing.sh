# shellcheck shell=bash
# The parts of compare in which simulated devices take time. Both libraries run on the same served fabric, the stock
# one through the drop-in libibumad, which does not pace.

usual='madbind fault service-time 250us; madbind fault smp-queue 8'

# calibrated DEPTH [SCALE]: the commands for the devices that docs/speed.md compares with real ones.
calibrated() {
  echo "madbind fault service-time $((50 * ${2:-1}))us; madbind fault service-time $((255 * ${2:-1}))us --method 2
    madbind fault delay $((40 * ${2:-1}))us; madbind fault smp-queue $1"
}

# sweep LIBRARY HOSTS FAULTS MAXSMPS|default [SECONDS]: opensm from nothing to SUBNET UP, after the shell commands FAULTS.
# It sets seconds, overruns and errors. It fails unless the subnet is up in time, with the tables of the stock
# library's first sweep of those hosts, with the same ones silent. With $scale, OpenSM's timeout is that many times as
# long, and the seconds are divided by it.
sweep() {
  local options=(--fabric "fat-tree:$2") settings=(-t $((200 * ${scale:-1}))) start month day time microseconds
  [[ $1 == ours ]] || options+=(--keep-osmvendor)
  [[ $4 == default ]] || settings+=(--maxsmps "$4")
  rm -f sm.log guid2* neighbors outcome
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 madbind run "${options[@]}" -- bash -ec "$3"'
    start=$EPOCHREALTIME
    timeout --foreground -s KILL "$1" opensm -o -f sm.log "${@:2}" >/dev/null || exit 0
    echo "$start $(madbind status --json | jq .drops.smp_overrun)" >outcome
    madbind fault heal
    dump_fts -n' - "${5:-900}" "${settings[@]}"
  [[ -f outcome ]] || return 1
  read -r start overruns <outcome
  errors=$(grep -c 'ERR ' sm.log || true)
  read -r month day time microseconds _ < <(grep 'SUBNET UP' sm.log) || return 1
  seconds=$(awk "BEGIN { print ($(date -d "$month $day $time" +%s).$microseconds - $start) / ${scale:-1} }")
  has out 'valid lids dumped'
  local tables=tables.$2
  [[ $3 != *silence* ]] || tables+=.hung
  [[ -f $tables || $1 == ours ]] || cp out "$tables"
  cmp -s out "$tables"
}

# paced FIGURE HOSTS FAULTS [MAXSMPS]
paced() {
  for _ in $(rounds); do
    sweep ours "$2" "$3" "${4:-default}" || fail "the subnet did not come up, or its tables differ, after: $3"
    note "$1" "$seconds"
    note "$1_trouble" $((overruns + errors))
  done
}

# stock_at_best FIGURE HOSTS FAULTS SECONDS [FIRST-MAXSMPS]: one sweep for each window, which is cut short once it cannot
# be the best. If none ends within SECONDS, that is the figure. It sets best.
stock_at_best() {
  local window least=$4 tried=' '
  best="or more, with any --maxsmps"
  for window in ${5:-8} 8 16 32 64 256 4 2; do
    [[ $tried != *" $window "* ]] || continue
    tried+="$window "
    sweep stock "$2" "$3" "$window" "$(awk "BEGIN { print $least + 1 }")" || continue
    awk "BEGIN { exit !($seconds < $least) }" || continue
    least=$seconds
    best="with --maxsmps $window"
  done
  note "$1" "$least"
}

# reroute LIBRARY: opensm is stopped while the cables are pulled, so that one sweep sees them all gone.
reroute() {
  local options=(--fabric fat-tree:3888 --sm --sm-log sm.log)
  [[ $1 == ours ]] || options+=(--keep-osmvendor)
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 madbind run "${options[@]}" -- bash -ec "$(calibrated 8)"'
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

# The stock library's default overruns devices that hold 2. It gets 20 times as long as ours, and no more.
part_pacing() {
  needs dump_fts
  local hosts depth name limit
  for hosts in 648 3888; do
    sweep stock $hosts true 8
    for depth in 2 8 32; do
      name=${hosts}_$depth
      paced "ours_$name" $hosts "$(calibrated $depth)"
      limit=$(awk "BEGIN { print 20 * $(median "ours_$name") }")
      sweep stock $hosts "$(calibrated $depth)" default "$limit" || seconds=$limit
      note "default_$name" "$seconds"
      stock_at_best "best_$name" $hosts "$(calibrated $depth)" "$seconds" $depth
      ratio "$hosts hosts, depth $depth: stock by default / ours" "default_$name" "ours_$name" '>=' 5 s
      ratio "$hosts hosts, depth $depth: stock at its best / ours" "best_$name" "ours_$name" '>=' 2 "s $best"
    done
  done
  row "overruns and ERRs on ours, in all of those" "$(cat figure.ours_[0-9]*_trouble | awk '{ sum += $1 } END { print sum }')" == 0
  ROUNDS=1 paced timeless 3888 true
  figure "3,888 hosts, depth 8: ours / with devices that take no time" ours_3888_8 timeless s
  reroute stock
  reroute ours
  figure "rerouting 3,888 hosts, depth 8: stock / ours" reroute_stock reroute_ours s
}

# by_default NAME HOSTS GAIN FAULTS
by_default() {
  for _ in $(rounds); do
    sweep stock "$2" "$4" default || fail "the stock library did not bring the subnet up, after: $4"
    note "stock_$1" "$seconds"
    ROUNDS=1 paced "ours_$1" "$2" "$4"
  done
  ratio "default options, $1: stock / ours" "stock_$1" "ours_$1" '>=' "$3" s
}

# Every time is four times as long here, so that the machine's own speed matters less.
part_default_sweep() {
  needs dump_fts
  local scale=4 slow='madbind fault service-time 1ms; madbind fault smp-queue 8'
  by_default usual 648 6 "$slow"
  by_default quick 648 5 'madbind fault service-time 200us; madbind fault smp-queue 32; madbind fault delay 160us'
  by_default relay 648 2.5 "$slow; madbind fault relay-time 80us"
  by_default slow_relay 144 1 "$slow; madbind fault relay-time 460us"
  by_default lossy 648 12 "$slow; madbind fault loss 0.01"
  by_default hung 648 1 "$slow; madbind fault silence spine3; for host in \$(seq 35 35 648); do madbind fault silence host\$host; done"
}

# The measured fabric had 1,158 hosts on 281 switches. This tree of 24-port switches has 277.
measured_tree() {
  awk 'function cable(one, port, other, other_port) {
      ends[one] = ends[one] "[" port "] \"" other "\"[" other_port "]\n"
      ends[other] = ends[other] "[" other_port "] \"" one "\"[" port "]\n"
    }
    BEGIN {
      for (n = 0; n < 1158; n++) cable("host" n, 1, "leaf" int(n / 12), n % 12 + 1)
      for (n = 0; n < 97; n++) for (up = 0; up < 12; up++) cable("leaf" n, 13 + up, "spine" int(n / 12) * 12 + up, n % 12 + 1)
      for (n = 0; n < 108; n++) for (up = 0; up < 12; up++) cable("spine" n, 13 + up, "core" n % 12 * 6 + up % 6, int(n / 12) * 2 + int(up / 6) + 1)
      for (name in ends) print (name ~ /^host/ ? "Hca 1" : "Switch 24"), "\"" name "\"\n" ends[name]
    }'
}

# timed_walk IN-FLIGHT HOST-MICROSECONDS: prints its seconds. The times are 8 times as long, so that our host's matters less.
timed_walk() {
  # shellcheck disable=SC2016 # For the inner shell.
  madbind run --fabric measured.topo --node host0 -- bash -ec "$(calibrated 32 8); madbind fault reply-buffer $(($2 * 8))us 32"'
    start=$EPOCHREALTIME
    ibnetdiscover --outstanding_smps "$1" >walked
    awk "BEGIN { print ($EPOCHREALTIME - $start) / 8 }"' - "$1"
  same "the nodes" "$(grep -cE '^(Ca|Switch)' walked)" $((1158 + 277))
}

# The calibrated devices beside the two measurements of real ones.
part_calibration() {
  local modelled measured window alone
  near() { row "$1: error of the model" "$(awk "BEGIN { error = $2 / $3 - 1; print error < 0 ? -error : error }")" '<=' 0.25 "$2 / $3 $4"; }
  exits 0 "$MADBIND_BUILD/test/test_vendor" --run_test='timed_devices/the_calibrated*' --log_level=message --color_output=no
  while read -r _ modelled measured; do near "tables for 17 switches" "$modelled" "$measured" ms; done < <(grep ^tables out)
  measured_tree >measured.topo
  for measured in 1=2.38 2=1.41 5=0.64 17=0.43; do
    window=${measured%=*}
    alone=$(timed_walk "$window" 0)
    # The real walk's host spent 0.40 s of CPU time, which is 26 us for each of these 15,600 SMPs.
    near "a walk with $window in flight" "$(timed_walk "$window" 26)" "${measured#*=}" "s; $alone s with a host that takes no time"
  done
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
  ratio "on a kernel, 144 hosts, 16 ms: stock by default / paced" kernel_stock_4 kernel_ours_4 '>=' 1 s
  ratio "on a kernel, 144 hosts, 16 ms: stock at 8 / paced" kernel_stock_8 kernel_ours_4 '>=' 1 s
}
