#!/bin/bash
# Other users of the drop-in libibumad: the stock libosmvendor, our own umad transport, and a plain program.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm osmtest nm jq

case_it_exports_all_that_the_real_one_does() {
  symbols() { nm -D --defined-only "$1" | awk '/ umad_/ { print $3 }' | sort; }
  symbols /usr/lib/*/libibumad.so.3 >real
  has real '^umad_send@@IBUMAD_1.0$'
  same "what is missing" "$(comm -23 real <(symbols "$MADBIND_BUILD/lib/madbind/ibumad/libibumad.so.3"))" ''
}

case_the_stock_libosmvendor_runs_on_it() {
  exits 0 run --keep-osmvendor --sm --sm-log sm.log -- osmtest -f c -i inventory
  same paths "$(grep -c '^DEFINE_PATH' inventory)" 2304
  lacks sm.log 'madbind:|ERR '
  exits 0 run --keep-osmvendor --embedded -- opensm -o -f once.log
  has once.log 'SUBNET UP'
  lacks once.log 'madbind:|ERR '
}

case_our_umad_transport_runs_on_it() {
  on_fabric
  madbind run --transport umad -- opensm -d2 -f sm.log >/dev/null &
  eventually grep -qs 'SUBNET UP' sm.log
  lacks sm.log 'ERR '
  same paths "$(madbind run --node host9 -- madbind sa paths --transport umad --json | jq length)" 2304
  local kind
  for kind in umad kernel; do
    MADBIND_TEST_CLIENT=$kind MADBIND_TEST_SERVER=$kind exits 0 \
      madbind run --node host9 -- "$MADBIND_BUILD/test/test_transports" --run_test=conformance
    has err 'No errors detected'
  done
}

# The same program runs against the real kernel in the guest.
case_a_plain_program_exchanges_long_messages_despite_faults() {
  on_fabric --sm
  madbind run --node host9 -- "$MADBIND_BUILD/test/kernel_peer" serve sim0 >ready &
  eventually grep -qs ready ready
  local fault class
  for fault in duplication reordering; do madbind fault $fault 0.05; done
  for class in sa vendor; do
    exits 0 "$MADBIND_BUILD/test/kernel_peer" ask sim0 "$(lid_of host9)" 1 $class rds 0 200 217 13825 1000000
    same "the matches" "$(grep -c ^ok out)" 15
  done
}

run_case "$1"
