#!/bin/bash
# The programs in docs/examples. The SA query is built and run by install.sh too.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibtracert saquery sminfo
examples=${MADBIND_TEST_EXAMPLES:-$MADBIND_BUILD/docs/examples}

case_sa_query() {
  exits 0 run --sm -- "$examples/sa_query"
  has out '^LID 1 is fe80::200:0:100:3, on SL 0$'
  has out '^36 hosts$'
}

case_api_tour() {
  exits 0 run --sm -- "$examples/api_tour"
  has out '^LID 7 has the GUID 0x02[0-9a-f]{14}$'
  has out '^the second switch has 12 ports$'
  has out '^48 nodes answered$'
  has out '^100000 bytes came back$'
}

case_services_tour() {
  exits 0 run --sm -- "$examples/services_tour"
  has out '^switch leaf1$'
  has out '^the MTU to LID 7 is 4096$'
  has out '^trap 65$'
  has out '^5000 bytes over verbs$'
}

case_responder() {
  on_fabric --sm
  MADBIND_NODE=host20 "$examples/responder" >serving &
  local server=$!
  eventually grep -qs LID serving
  same "the answer" "$("$examples/responder" "$(lid_of host20)")" "process $server"
  exits 1 "$examples/responder" "$(lid_of host21)"
}

case_the_regression_tests_fail_on_debians_opensm_each_for_its_reason() {
  [[ -z ${MADBIND_TEST_PRELOAD:-} ]] || export OPENSM="env LD_PRELOAD=$MADBIND_TEST_PRELOAD ASAN_OPTIONS=detect_leaks=0 opensm"
  exits 201 "$examples/opensm_regression_test" --color_output=no
  has out 'force_link_width_reaches.* has failed'
  has out 'a_host_may_join.*"host2".* has not joined its groups: .*refused'
  has out 'a_path_keeps_its_rate.* has failed \[40 != 200\]'
  has err ' 3 failures are detected'
}

case_subnet_manager() {
  on_fabric --fabric fat-tree:72
  local nodes
  nodes=$(ibnetdiscover | grep -cE '^(Switch|Ca)')
  same "its report" "$("$examples/subnet_manager" --once)" "$nodes LIDs are up"
  has <(ibtracert "$(lid_of host72)" "$(lid_of host2)") '^To ca .*"host2"'
  iblinkinfo >links
  lacks links 'Initialize|Armed'
  exits 0 madbind counters --all
  has out ' host72 '
}

case_the_subnet_manager_serves_records_and_routes_around_a_cut() {
  on_fabric --fabric fat-tree:72
  "$examples/subnet_manager" >sweeps &
  eventually grep -qs up sweeps
  exits 0 madbind audit
  same "the node records" "$(saquery -N | grep -c NodeRecord)" 90
  has <(saquery "$(lid_of host40)") 'NodeDescription\.+host40'
  exits 0 saquery --src-to-dst "$(lid_of host2):$(lid_of host40)"
  same "the path" "$(grep -c PathRecord out) $(sed -nE 's/^\s*dlid\.+//p' out)" "1 $(lid_of host40)"
  has <(sminfo) 'SMINFO_MASTER'
  madbind fault unlink leaf3 7
  madbind fault unlink host72 1
  eventually grep -qs '^89 LIDs' sweeps
  madbind wait
  exits 0 madbind audit
  madbind fault relink host72 1
  is_back() { [[ $(tail -n 1 sweeps) == '90 LIDs are up' ]] && madbind audit >/dev/null; }
  eventually is_back
  has <(ibtracert "$(lid_of host72)" "$(lid_of host13)") '^To ca .*"host13"'
}

case_link_cut_test() {
  exits 0 "$examples/link_cut_test"
  has err 'No errors detected'
}

case_scripted_device_test() {
  exits 0 "$examples/scripted_device_test"
  has err 'No errors detected'
}

case_the_subnet_manager_suits_devices_that_differ() {
  on_fabric --fabric fat-tree:8
  madbind fault device leaf1 --mtu 1024 --vls 2
  "$examples/subnet_manager" --once
  exits 0 madbind audit --ignore no_master
}

case_pytest() {
  needs pytest-3
  exits 0 env PYTHONDONTWRITEBYTECODE=1 pytest-3 -p no:cacheprovider "$source_dir/docs/examples/test_fabric.py"
  has out ' 1 passed'
}

case_own_transport() {
  exits 0 "$examples/own_transport"
  same "the output" "$(cat out err)" '100000 bytes came round'
}

run_case "$1"
