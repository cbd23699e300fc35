# shellcheck shell=bash
# Sourced by each script here. A case runs in a scratch folder, and stock tools are judged by what they print,
# because they often exit 0 on failure.
set -euo pipefail

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export source_dir PATH="$MADBIND_BUILD/bin:$PATH:/usr/sbin:/sbin"
script=$(realpath "$0")
[[ -n ${MADBIND_TEST_INSIDE:-} ]] || unset MADBIND_FABRIC MADBIND_NODE MADBIND_LIMITS SIM_HOST

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

skip() {
  [[ -z ${CI:-} ]] || fail "CI must run every test, but $*"
  echo "skipped: $*"
  exit 77
}

needs() {
  local program
  for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

# same WHAT ACTUAL EXPECTED
same() { [[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"; }

# has FILE PATTERN, and lacks FILE PATTERN
has() { grep -qE -- "$2" "$1" || fail "$1 lacks /$2/:"$'\n'"$(tail -n 30 "$1")"; }
lacks() { if [[ ! -f $1 ]] || grep -E -m 10 -- "$2" "$1" >&2; then fail "$1 is missing or has /$2/"; fi; }

# holds FILTER: it is true of the JSON on stdin. With -e, jq would also succeed if there is none.
holds() { [[ $(jq "$1") == true ]]; }

# exits CODE COMMAND...: runs it with its output in the files out and err.
exits() {
  local expected=$1 code=0
  shift
  "$@" >out 2>err || code=$?
  [[ $code == "$expected" ]] || fail "exit code $code, not $expected, from: $*"$'\n'"$(tail -n 30 out err)"
}

# eventually COMMAND...: waits until it succeeds.
eventually() {
  local deadline=$((SECONDS + ${MADBIND_TEST_PATIENCE:-120}))
  until "$@"; do
    ((SECONDS < deadline)) || fail "this never held: $*"
    sleep 0.05
  done
}

# madbind run, with the sanitizer's runtime preloaded in a sanitized build. Stock programs leak, so that is not checked.
run() {
  if [[ -n ${MADBIND_TEST_PRELOAD:-} ]]; then
    LD_PRELOAD=$MADBIND_TEST_PRELOAD ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0 madbind run "$@"
  else
    madbind run "$@"
  fi
}

# on_fabric RUN-OPTION...: runs the rest of the case inside `madbind run`, in the same folder.
on_fabric() {
  [[ -z ${MADBIND_TEST_INSIDE:-} ]] || return 0
  MADBIND_TEST_INSIDE=$PWD run "$@" -- bash "$script" "$test_case"
  exit
}

# lid_of NODE
lid_of() { madbind run --node "$1" -- madbind ports --json | jq '.[0].lid'; }

sm_pid() { madbind status --json | jq 'first(.clients[] | select(.is_sm) | .pid)'; }

# field NAME: its value in the output of a stock tool.
field() { sed -nE "s/^$1:\.*//p" | head -n 1; }

# records: each line of ibnetdiscover's output after its node's GUID, in an order that does not depend on the walk.
records() { grep -v '^#' | awk -v RS= -F '\n' '{ match($0, /"[SHR]-[0-9a-f]+"/); for (n = 1; n <= NF; n++) print substr($0, RSTART, RLENGTH), $n }' | sort; }

# same_but_for_the_sm ORIGINAL COPY: two saved fabrics, of which the second has no SM and may be of a later format.
same_but_for_the_sm() {
  local without_sm='1d; /^(lacks (sa|multicast_members|paths)|unmanaged)$|^(member|path|end) /d; s/ is_sm( sm_state [a-z]+)?//'
  diff <(sed -E "$without_sm" "$1") <(sed -E "$without_sm" "$2")
}

# scrape LOG: the metrics of the node_exporter that writes that log.
scrape() {
  python3 -c 'import http.client, sys; to = http.client.HTTPConnection(sys.argv[1]); to.request("GET", "/metrics"); print(to.getresponse().read().decode())' \
    "$(grep -om 1 '127.0.0.1:[0-9]*' "$1")"
}

# kill_tree PID...
kill_tree() {
  local process
  for process; do
    # shellcheck disable=SC2046 # One word for each child.
    kill_tree $(pgrep -P "$process")
    kill -9 "$process" 2>/dev/null || true
  done
}

run_case() {
  test_case=$1
  if [[ -n ${MADBIND_TEST_INSIDE:-} ]]; then
    "case_$1"
    return
  fi
  scratch=$(mktemp -d)
  trap 'kill_tree $(jobs -p); wait 2>/dev/null; rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir tmp
  export TMPDIR=$scratch/tmp OSM_CACHE_DIR=$scratch OSM_TMP_DIR=$scratch
  "case_$1"
}
