# shellcheck shell=bash
# Sourced by the scripts that run inside the guest, which get the build folder as their first argument.
export MADBIND_BUILD=$1
# shellcheck source=test/interop/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../interop/common.sh"
PATH=$MADBIND_BUILD/test:$PATH
cd "$TMPDIR" || exit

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
