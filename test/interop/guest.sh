#!/bin/bash
# The umad and verbs transports on the real Linux RDMA stack: each case boots a guest and runs its namesake there.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs qemu-system-x86_64 busybox cpio rdma tc
[[ $(uname -m) == x86_64 ]] || skip "the guest runs this machine's own programs, and is x86-64"

in_guest() {
  RDMA_GUEST_CLOCK=instructions RDMA_GUEST_TIMEOUT=1100 exits 0 "$source_dir/test/guest/rdma-guest" bash "$source_dir/test/guest/cases.sh" "$MADBIND_BUILD" "$1"
  has out '^guest case passed'
  cat out
}

case_conformance() { in_guest conformance; }
case_kernel_peer_clean() { in_guest kernel_peer_clean; }
case_kernel_peer_with_faults() { in_guest kernel_peer_with_faults; }
case_command() { in_guest command; }

run_case "$1"
