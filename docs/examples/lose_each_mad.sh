#!/bin/bash
# Tests a subnet manager by running one scenario again and again: first as it is, and then once for each of its MADs,
# with that one lost. After each run the fabric must pass the audit and have no violation.
#     bash lose_each_mad.sh ./subnet_manager
#     FABRIC=fat-tree:36 bash lose_each_mad.sh opensm -f stdout
# FROM and TO keep it to some of the MADs, which are numbered from 1. JOBS is the number of runs at a time.
# With HOSTS=ipoib the hosts live, so that the scenario has joins and multicast trees too.
set -euo pipefail
two_switches='
Hca 1 "host1"
[1] "leaf1"[3]
Hca 1 "host2"
[1] "spine1"[3]
Switch 3 "leaf1"
[1] "spine1"[1]
[2] "spine1"[2]
[3] "host1"[1]
Switch 3 "spine1"
[1] "leaf1"[1]
[2] "leaf1"[2]
[3] "host2"[1]'
export FABRIC=${FABRIC:-$two_switches} TIME_SCALE=${TIME_SCALE:-10} HOSTS=${HOSTS:-none}

# scenario SM-COMMAND...
scenario() {
  "$@" >"$scratch/sm.log" 2>&1 &
  madbind wait
  madbind fault unlink spine1 1
  madbind wait
  madbind fault guid host2 0x0002c90300001230
  madbind wait
}

# on_fabric NUMBER SM-COMMAND...: prints the fabric's status.
on_fabric() {
  local number=$1 status
  shift
  ((number == 0)) || madbind fault loss 1 --skip $((number - 1)) --count 1
  scenario "$@"
  ((number != 0)) || sleep 3 # A trap must be repeated before it counts as ignored.
  madbind fault loss 0
  status=$(madbind status)
  madbind audit --timeout 2000 >&2
  [[ $status == *'No violations.'* ]] || { echo "$status" >&2 && return 1; }
  echo "$status"
}

# try NUMBER SM-COMMAND...: one run, on a fabric of its own. An exit code of 255 stops xargs.
try() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  export scratch OSM_CACHE_DIR=$scratch OSM_TMP_DIR=$scratch
  madbind run --fabric "$FABRIC" --hosts "$HOSTS" --time-scale "$TIME_SCALE" -- \
    bash -ec 'on_fabric "$@"' - "$@" 2>"$scratch/said" && return
  {
    tail -n 20 "$scratch/sm.log" | sed 's/^/the SM: /'
    cat "$scratch/said"
    if (($1 == 0)); then echo "FAILED with no MAD lost"; else echo "FAILED with MAD $1 lost; FROM=$1 TO=$1 tries that again"; fi
  } >&2
  exit 255
}

(($# > 0)) || { echo "usage: $0 SM-COMMAND..." >&2 && exit 2; }
export -f scenario on_fabric try
(try 0 "$@") >/dev/null || exit 1
# Batches go on until one loses nothing, because the scenario has ended before its MAD.
for ((first = ${FROM:-1}, total = 0, lost = 1; lost > 0; first += 24, total += lost)); do
  last=$((first + 23))
  ((last <= ${TO:-$last})) || last=$TO
  lost=$(seq $first "$last" | xargs -P "${JOBS:-$(nproc)}" -I '{}' bash -c 'try "$@"' - '{}' "$@" |
    awk '$1 == "loss" { ++runs } END { print runs + 0 }') || exit 1
done
echo "passed $total runs, each with another MAD lost"
