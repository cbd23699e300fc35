#!/bin/bash
# test/guest/rdma-guest bash test/bench/guest_rmpp.sh "$PWD/build/check"
#
# Fetches a 1 MB table between two ends of each kind, with no loss and with 1% in each direction. The kinds take turns,
# and a time counts only if the bytes match.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"

# measure LABEL ROUNDS KIND...: the first kind is the one that the others are compared with.
measure() {
  local label=$1 rounds=$2 round kind
  shift 2
  for ((round = 0; round < rounds; round++)); do
    for kind; do
      start_server "$kind" rxe1 2>/dev/null
      # The first, small one takes what is done once for a process out of the time.
      (peer "$kind" ask rxe0 fe80::ff:fe00:2 "$qp" sa r 1000 1000000 2>/dev/null) | tail -n 1 >>"$label-$kind" || true
      kill "$server"
      wait "$server" || true
    done
  done
  local base=
  for kind; do
    # A transfer that failed took at least as long as it ran.
    local median whole
    median=$(awk '{ print $4 }' "$label-$kind" | sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }')
    whole=$(grep -c '^ok' "$label-$kind" || true)
    : "${base:=$median}"
    awk -v label="$label" -v kind="$kind" -v median="$median" -v base="$base" -v whole="$whole/$rounds" \
      'BEGIN { printf "%-8s %-12s %8.3f s  %6.2f times the first  %s whole\n", label, kind, median, base / median, whole }'
  done
}

measure clean 7 kernel umad-kernel umad verbs
netem loss 1%
measure 1%-loss 3 kernel umad verbs
