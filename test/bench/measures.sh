# shellcheck shell=bash
# Sourced by the benchmarks beside it. A figure is a file with a line for each round.
export MADBIND_BUILD=${MADBIND_BUILD:-$(realpath "$(dirname "$0")/../../build/check")} LC_ALL=C MADBIND_TEST_PATIENCE=900
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/../interop/common.sh"
needs ibsim opensm ibnetdiscover jq /usr/bin/time
client=$MADBIND_BUILD/test/umad_client
preload=$(echo /usr/lib/*/umad2sim/libumad2sim.so)

rounds() { seq "${ROUNDS:-3}"; }
note() { echo "$2" >>"figure.$1"; }
median() { sort -g "figure.$1" | awk '{ values[NR] = $1 } END { print values[int(NR / 2) + 1] }'; }
since() { awk "BEGIN { print $EPOCHREALTIME - $1 }"; }

# timed FIGURE COMMAND...: notes its seconds, and leaves its output in the files out and err.
timed() {
  local start=$EPOCHREALTIME
  exits 0 "${@:2}"
  note "$1" "$(since "$start")"
}

# topology HOSTS: the file that both simulators read.
topology() {
  [[ -f $1.topo ]] || madbind run --fabric "fat-tree:$1" -- madbind discover >"$1.topo"
  nodes=$(grep -cE '^(Switch|Ca)' "$1.topo")
}

start_ibsim() {
  export IBSIM_SOCKNAME=madbind-bench-$$-$RANDOM
  ibsim -s -n -N $((nodes + 100)) -S 2000 -P 131072 "$1.topo" >ibsim.log 2>&1 &
  simulator=$!
  eventually grep -q "$IBSIM_SOCKNAME:ctl" /proc/net/unix
}
start_madbind() {
  : >ready
  madbind sim --name "bench-$$" --fabric "$1.topo" >ready 2>sim.log &
  simulator=$!
  eventually grep -qx ready ready
}
stop_simulator() {
  kill "$simulator"
  wait "$simulator" || true
}
# The first host is madbind's default, and ibsim is told to use it too.
on_ibsim() { SIM_HOST=H-0200000001000002 LD_PRELOAD=$preload "$@"; }
on_madbind() { madbind run --attach "bench-$$" -- "$@"; }
peak_kib() { awk '/^VmHWM/ { print $2 }' "/proc/$simulator/status"; }

# bring_up FIGURE PREFIX...: opensm from nothing to SUBNET UP.
bring_up() {
  rm -f sm.log guid2* neighbors
  timed "$@" opensm -o -f sm.log
  has sm.log 'SUBNET UP'
  same "the ports with a LID" "$(grep -c '^0x' guid2lid)" "$nodes"
  note "$1_smps" "$(sed -nE 's/.*counters of port.* requests=([0-9]+).*/\1/p' sm.log)"
}

# walk FIGURE COMMAND...
walk() {
  timed "$@"
  same "the nodes that were found" "$(grep -cE '^(Switch|Ca)' out)" "$nodes"
}

# idle FIGURE: the percent of a core that a fabric and 100 idle clients use.
idle() {
  topology 648
  start_madbind 648
  local host before start processes=("$simulator")
  for host in $(seq 100); do
    MADBIND_FABRIC=bench-$$ MADBIND_NODE=host$host LD_LIBRARY_PATH=$MADBIND_BUILD/lib/madbind/ibumad "$client" 0 0 >"idle.$host" &
    processes+=($!)
    eventually grep -qs idle "idle.$host"
  done
  nanoseconds() { for host in "${processes[@]}"; do cat "/proc/$host"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f", sum }'; }
  before=$(nanoseconds)
  start=$EPOCHREALTIME
  sleep 5
  note "$1" "$(awk "BEGIN { print ($(nanoseconds) - $before) / 1e7 / $(since "$start") }")"
  kill "${processes[@]:1}"
  wait "${processes[@]:1}" || true
  stop_simulator
}
