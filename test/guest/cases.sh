#!/bin/bash
# cases.sh BUILD CASE: one boot's worth of tests, inside the guest.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/inside.sh"

case_conformance() {
  suite umad umad conformance,devices,umad_only,links
  suite verbs verbs conformance,devices,verbs_only
  suite kernel kernel conformance
  suite verbs umad conformance # The InfiniBand guest has it the other way round.
}

# against_the_kernel SIZE...: every kind of transfer in both classes, to and from the kernel, over umad and verbs.
# Short ones run all at once, because the kernel takes 2 s over each packet that it loses. Long ones take turns, or
# they would not finish within the 40 s that the kernel allows a transfer. They are slow, so each transport gets one class.
against_the_kernel() {
  local transport class classes clients=()
  rm -f to-* from-*
  start_server kernel rxe1
  for transport in umad verbs; do
    start_server $transport rxe0
    classes=(sa vendor)
    if (($1 >= 1000000)); then
      if [[ $transport == umad ]]; then classes=(sa); else classes=(vendor); fi
    fi
    for class in "${classes[@]}"; do
      peer kernel ask rxe1 fe80::ff:fe00:1 "$qp" "$class" rds "$@" >"to-$transport-$class" 2>&1 &
      clients+=($!)
      peer $transport ask rxe0 fe80::ff:fe00:2 1 "$class" rds "$@" >"from-$transport-$class" 2>&1 &
      clients+=($!)
      if (($1 >= 1000000)); then wait "${clients[@]: -2}" || true; fi
    done
  done
  wait "${clients[@]}" 2>/dev/null || true
  local report
  for report in to-* from-*; do
    grep -v '^ok' "$report" || true
    same "the number of matches $report" "$(grep -c '^ok' "$report")" $((3 * $#))
  done
  echo "the slowest: $(sort -gk 4 to-* from-* | tail -n 1)"
  jobs -p | xargs -r kill
  wait
}

# A segment holds 200 bytes in the SA class and 216 in a vendor class. The first windows end at segments 65 and 129.
boundaries=(0 1 199 200 201 215 216 217 400 432 12999 13000 13001 14039 14040 14041 25800 25801 27864 27865)

case_kernel_peer_clean() { against_the_kernel "${boundaries[@]}"; }

case_kernel_peer_with_faults() {
  netem delay 1ms loss 1% duplicate 2% reorder 10%
  against_the_kernel 0 201 217 13001 14041
  tc -s qdisc show dev veth0 >statistics
  has statistics 'dropped [1-9]'
  # At 1%, the kernel cannot send a megabyte within its 40 s.
  netem delay 1ms loss 0.05% duplicate 2% reorder 10%
  against_the_kernel 1000000
}

# echo_over_link SIZE [PREFIX...]: to the server on rxe1.
echo_over_link() { exits 0 "${@:2}" madbind echo fe80::ff:fe00:2 --negotiate --size "$1" --device rxe0; }

# With 1 MiB, which is enough for the transport verbs. The capability would lift the limit.
short_of_memory=(prlimit --memlock=1048576 setpriv --bounding-set -ipc_lock)

links() {
  local size
  for size in 0 65537; do
    echo_over_link $size
    has out '^the link has moved to rc, the first choice'
    has out "^$size bytes to GID fe80::ff:fe00:2 QP [0-9]+ and back .* over rc"
  done
  netem loss 1%
  for size in 0 16777216; do
    exits 0 madbind echo fe80::ff:fe00:2 --negotiate --size $size --device rxe0 --timeout 3000 --json
    has out "\"bytes\":$size,.*\"transport\":\"rc\""
  done
  tc -s qdisc show dev veth0 >statistics
  has statistics 'dropped [1-9][0-9]'
  netem

  echo_over_link 300000 "${short_of_memory[@]}"
  has out '^the link has moved to verbs; rc failed here: cannot register [0-9]+ KiB of buffers \(is ulimit -l too low'
  "${short_of_memory[@]}" madbind echo --serve --device rxe0 >ready-short 2>/dev/null &
  eventually grep -qsx ready ready-short
  exits 0 madbind echo fe80::ff:fe00:1 --negotiate --device rxe1
  has out '^the link has moved to verbs; rc failed at the peer: cannot register'
  kill $!
  wait $!
}

case_command() {
  exits 0 madbind ports
  has out '^umad +rxe0 +1 +0x000000fffe000001 +ethernet +active +0 +0 +qp1'
  has out '^verbs +rxe1 .* private_qp,multicast'
  local transport words
  for transport in umad verbs; do
    madbind echo --serve --device rxe1 --transport $transport >"ready-$transport" 2>hint &
    eventually grep -qsx ready "ready-$transport"
    read -ra words <<<"$(sed 's/.*test it with: //' hint)"
    exits 0 "${words[@]}" --size 100000 --device rxe0 --capture echo.pcap --stats
    has out '^100000 bytes to GID fe80::ff:fe00:2.* over umad'
    has err 'transfers_received=1'
    (($(wc -c <echo.pcap) > 2 * 463 * 256)) || fail "the capture is too short"
  done

  links
  mkdir no-verbs
  touch no-verbs/libibverbs.so.1
  LD_LIBRARY_PATH=no-verbs madbind echo --serve --device rxe0 >ready-without 2>/dev/null &
  eventually grep -qsx ready ready-without
  exits 0 madbind echo fe80::ff:fe00:1 --negotiate --size 100000 --device rxe1 --timeout 3000
  has out '^the link has stayed on QP1, over umad; rc failed at the peer: .*libibverbs.*; verbs failed at the peer: .*libibverbs'
  has out '^100000 bytes to .* over qp1'

  chmod 600 /dev/infiniband/*
  cp -r "$MADBIND_BUILD"/{bin,lib} .
  LD_LIBRARY_PATH=lib exits 1 setpriv --reuid 65534 --regid 65534 --clear-groups bin/madbind echo fe80::ff:fe00:2
  has err 'umad: cannot open rxe0 port 1: /dev/infiniband/umad\*: Permission denied; run as root, or'

  jobs -p | xargs -r kill
  wait
  for device in rxe0 rxe1; do rdma link delete $device; done
  exits 1 madbind sa nodes
  has err 'this machine has no RDMA device.*load its driver.*madbind run'
  exits 1 madbind ports --json
  has out '"transport":"umad".*"usable":false,"problem":"this machine has no RDMA device'
}

"case_$2"
echo "guest case passed"
