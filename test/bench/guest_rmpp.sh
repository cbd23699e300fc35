#!/bin/bash
# guest_rmpp.sh BUILD ROUNDS: the half of compare's part "rmpp" that runs inside either guest. It fetches a 1 MB table
# between two ends of each kind in turn, and prints a line for each time. Only the kernel may fail, and only under loss.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"
rounds=$2

# measure LABEL KIND...
measure() {
  local kind verdict seconds
  for _ in $(seq "$rounds"); do
    for kind in "${@:2}"; do
      start_server "$kind" "${devices[1]}" 2>/dev/null
      # The first, small one takes what is done once for a process out of the time.
      (peer "$kind" ask "${devices[0]}" "$to" "$qp" sa r 1000 1000000 2>/dev/null) >report || true
      kill "$server"
      wait "$server" || true
      read -r verdict _ _ seconds _ < <(tail -n 1 report)
      [[ $verdict == ok || $1_$kind == lossy_kernel ]] || fail "$kind: $(<report)"
      echo "$1_$kind $seconds"
      echo "$1_${kind}_failed $([[ $verdict == ok ]] && echo 0 || echo 1)"
    done
  done
}

if [[ -d /sys/module/vib ]]; then
  start_sm stock vib0 --once -f sm.log
  wait "$sm"
  devices=(vib0 vib1) to=$(($(</sys/class/infiniband/vib1/ports/1/lid)))
  measure infiniband kernel umad
else
  devices=(rxe0 rxe1) to=fe80::ff:fe00:2
  measure clean kernel umad-kernel umad verbs
  netem loss 1%
  measure lossy kernel umad verbs
fi
