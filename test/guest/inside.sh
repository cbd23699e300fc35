# shellcheck shell=bash
# Sourced by the scripts that run inside the guest, which get the build folder as their first argument.
export MADBIND_BUILD=$1
# shellcheck source=test/interop/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../interop/common.sh"
PATH=$MADBIND_BUILD/test:$PATH
cd "$TMPDIR" || exit

# suite CLIENT SERVER TESTS: see two_ports.hpp.
suite() {
  echo "$1 to $2: $3"
  MADBIND_TEST_CLIENT=$1 MADBIND_TEST_SERVER=$2 test_transports --color_output=no --run_test="$3"
}

# netem OPTION...: in both directions between the two devices. With none, the link is clean again.
netem() {
  local device
  for device in veth0 veth1; do
    tc qdisc del dev $device root 2>/dev/null || true
    (($# == 0)) || tc qdisc add dev $device root netem limit 10000 "$@"
  done
}

# peer KIND ARGUMENT...: kernel is the plain libibumad program; the rest are madbind.
peer() {
  case $1 in
    kernel) exec kernel_peer "${@:2}" ;;
    umad-kernel) MADBIND_TRANSPORT=umad MADBIND_RMPP=kernel exec madbind_peer "${@:2}" ;;
    *) MADBIND_TRANSPORT=$1 exec madbind_peer "${@:2}" ;;
  esac
}

# start_server KIND DEVICE: sets server to its process and qp to its queue pair.
# shellcheck disable=SC2034
start_server() {
  rm -f ready
  peer "$1" serve "$2" >ready &
  server=$!
  eventually grep -qs '^ready' ready
  read -r _ qp <ready
}

# The rest is for ib-guest.

# vib CONTROL VALUE: see docs/testing.md.
vib() { echo "$2" >"/sys/module/vib/parameters/$1"; }

# new_fabric: as at the start, with no LID and no route.
new_fabric() {
  local bridge words devices=(/sys/class/infiniband/vib*)
  bridge=$(pgrep -x ib_bridge)
  mapfile -d '' words <"/proc/$bridge/cmdline"
  for device in "${devices[@]##*/}"; do vib remove "$device"; done
  kill "$bridge"
  eventually test ! -e "/proc/$bridge"
  read -r _ < <(exec setsid "${words[@]}")
  for device in "${devices[@]##*/}"; do vib add "$device"; done
}

# start_sm stock|ours DEVICE OPTION...: stock opensm on that libosmvendor. Sets sm to its process.
# shellcheck disable=SC2034
start_sm() {
  local gid libraries=
  read -r gid <"/sys/class/infiniband/$2/ports/1/gids/0"
  gid=${gid//:/}
  [[ $1 == stock ]] || libraries=$MADBIND_BUILD/lib/madbind/osmvendor
  LD_LIBRARY_PATH=$libraries opensm --guid "0x${gid:16}" --debug 2 "${@:3}" >/dev/null &
  sm=$!
}

stop_sm() {
  kill "$1"
  wait "$1"
}
