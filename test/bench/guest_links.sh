#!/bin/bash
# guest_links.sh BUILD ROUNDS: the half of compare's part "links" that runs inside the guest. perftest and madbind take
# turns between the two soft-RoCE devices, and a line is printed for each figure.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"
needs ib_send_bw ib_send_lat ss
rounds=$2
long=$((16 << 20))

is_listening() { ss -ltn | grep -q :18515; }

# perftest FIGURE COLUMN PROGRAM SIZE COUNT: both ends sleep until a completion comes, as madbind does.
perftest() {
  local options=(--events --gid-index 0 --CPU-freq --size "$4" --iters "$5")
  "$3" --ib-dev rxe1 "${options[@]}" >served 2>&1 &
  eventually is_listening
  exits 0 "$3" --ib-dev rxe0 "${options[@]}" 127.0.0.1
  wait $!
  has out "^ *$4 +$5 "
  awk -v figure="$1" -v column="$2" -v size="$4" '$1 == size { print figure, $column }' out
}

# ours FIGURE latency|bandwidth|idle TRANSPORT SIZE COUNT
ours() {
  exits 0 link_timer "$2" rxe0 fe80::ff:fe00:2 "${@:3}"
  echo "$1 $(<out)"
}

link_timer serve rxe1 >ready &
eventually grep -qsx ready ready
for _ in $(seq "$rounds"); do
  perftest perftest_bandwidth 4 ib_send_bw $long 5
  ours rc_bandwidth bandwidth rc $long 5
  ours verbs_bandwidth bandwidth verbs $long 5
  perftest perftest_latency 5 ib_send_lat 64 1000
  ours rc_latency latency rc 64 1000
  ours rc_idle idle rc 0 10
  netem loss 1%
  ours rc_lossy bandwidth rc $long 1
  ours verbs_lossy bandwidth verbs $long 1
  netem
done
