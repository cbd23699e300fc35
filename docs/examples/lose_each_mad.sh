#!/bin/bash
# Tests a subnet manager by running one scenario again and again: first as it is, and then once for each of its MADs,
# with that one lost. After each run the fabric must pass the audit and have no violation. It needs jq.
#     bash lose_each_mad.sh ./subnet_manager
#     FABRIC=fat-tree:36 bash lose_each_mad.sh opensm -f stdout
# FROM and TO keep it to some of the MADs, which are numbered from 1. JOBS is the number of runs at a time.
set -euo pipefail
export FABRIC=${FABRIC:-fat-tree:3,radix=4} TIME_SCALE=${TIME_SCALE:-10}

# scenario SM-COMMAND...
scenario() {
  "$@" >"$scratch/sm.log" 2>&1 &
  madbind wait
  madbind fault unlink spine1
  madbind wait
  madbind fault guid host2 0x0002c90300001230
  madbind wait
}

# on_fabric NUMBER SM-COMMAND...: prints the packets that were sent, and those that were lost.
on_fabric() {
  local number=$1 status
  shift
  ((number == 0)) || madbind fault loss 1 --skip $((number - 1)) --count 1
  scenario "$@"
  ((number != 0)) || sleep 3 # A trap must be repeated before it counts as ignored.
  madbind fault heal
  status=$(madbind status --json)
  madbind audit --timeout 2000 >&2
  jq -r '(.violations[0] // empty | "\(.kind): \(.first)\n" | halt_error(1)), "\(.packets) \(.drops.loss)"' <<<"$status"
}

# try NUMBER SM-COMMAND...: one run, on a fabric of its own. An exit code of 255 stops xargs.
try() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  export scratch OSM_CACHE_DIR=$scratch OSM_TMP_DIR=$scratch
  madbind run --fabric "$FABRIC" --time-scale "$TIME_SCALE" -- bash -ec 'on_fabric "$@"' - "$@" 2>"$scratch/said" && return
  {
    tail -n 20 "$scratch/sm.log" | sed 's/^/the SM: /'
    cat "$scratch/said"
    if (($1 == 0)); then echo "FAILED with no MAD lost"; else echo "FAILED with MAD $1 lost; FROM=$1 TO=$1 tries that again"; fi
  } >&2
  exit 255
}

(($# > 0)) || { echo "usage: $0 SM-COMMAND..." >&2 && exit 2; }
export -f scenario on_fabric try
counts=$(try 0 "$@") || exit 1
lost=$(seq "${FROM:-1}" "${TO:-${counts% *}}" |
  xargs -P "${JOBS:-$(nproc)}" -I '{}' bash -c 'try "$@"' - '{}' "$@" | jq -s '[.[range(1; length; 2)]] | add // 0') || exit 1
echo "passed: the scenario has ${counts% *} MADs, and $lost runs lost one"
