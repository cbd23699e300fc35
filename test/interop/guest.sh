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

# on_infiniband CASE FABRIC
on_infiniband() {
  needs opensm osmtest saquery ibacm jq
  RDMA_GUEST_OUT=$PWD RDMA_GUEST_CLOCK=instructions RDMA_GUEST_TIMEOUT=1100 exits 0 "$source_dir/test/guest/ib-guest" --fabric "$2" \
    --node host1 --node host2 --node host3 bash "$source_dir/test/guest/infiniband.sh" "$MADBIND_BUILD" "$1"
  has out '^guest case passed'
  cat out
}

case_infiniband_opensm() { on_infiniband opensm fat-tree:144; }
case_infiniband_managers() { on_infiniband managers fat-tree:6; }

case_infiniband_transports() {
  # host3 gets a second port, with no cable.
  madbind run --fabric fat-tree:4 -- madbind discover | sed -E '/^Ca.*"host3"/s/^Ca\t1/Ca\t2/' >four.topo
  on_infiniband transports "$PWD/four.topo"

  madbind run --fabric four.topo -- sh -c "opensm -o -f once.log >/dev/null && exec '$MADBIND_BUILD/test/umad_rules'" >our_rules
  (($(wc -l <rules) > 40)) || fail "few rules were tried"
  { diff rules our_rules || true; } | tee /dev/stderr | sed -nE 's/^[<>] ([^:]+):.*/\1/p' | sort -u >differing
  sed -n '/^| The program sends/,/^$/p' "$source_dir/docs/stock-programs.md" | sed -nE '3,$s/^\| ([^|]+) \|.*/\1/p' | sort >listed
  diff listed differing
}

run_case "$1"
