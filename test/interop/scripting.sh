#!/bin/bash
# What a test script does to a fabric, and learns from it, with stock opensm and stock tools.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibportstate jq

# change FAULT...: opensm must come to terms with it.
change() {
  madbind fault "$@"
  madbind wait
  exits 0 madbind audit
}

violations() { madbind status --json | jq -r '[.violations[] | "\(.kind) \(.count)"] | join(", ")'; }
lost() { madbind status --json | jq .drops.loss; }
neighbor_of() { madbind trace "$1" host1 --json | jq -r '.[0] | "\(.description) \(.in_port)"'; }

case_opensm_follows_new_cables_cards_and_switches() {
  on_fabric --fabric fat-tree:34 --sm --sm-log sm.log --check-loops
  change unlink host7 1
  change link host7 1 leaf6 6
  same "where host7 is" "$(neighbor_of host7)" "leaf6 6"

  change guid host20 0x0002c90300001230
  has <(saquery "$(lid_of host20)") 'port_guid\.+0x0002c90300001231'
  change guid leaf3 0x0002c90300004560
  has <(saquery "$(lid_of leaf3)") 'node_guid\.+0x0002c90300004560'

  cat >rack <<'END'
Switch 12 "leaf7"
[7] "spine1"[7]
[8] "spine2"[7]
[1] "newcomer"[1]
Hca 1 "newcomer"
END
  change add rack
  same "where the new host is" "$(neighbor_of newcomer)" "leaf7 1"
  has <(iblinkinfo) ' 25.78125 Gbps Active/.*"newcomer"'

  change unlink spine1
  same "the way" "$(madbind trace newcomer host1 --json | jq -r '.[1].description')" spine2
  same "the switches" "$(ibswitches | wc -l)" 12
  change relink spine1
  same "the switches" "$(ibswitches | wc -l)" 13
  same "the violations" "$(violations)" ""
}

case_after_a_cut_on_648_hosts_no_route_is_stale() {
  on_fabric --fabric fat-tree:648 --sm
  same "the drops of starting the SM" "$(madbind status --json | jq '[.drops[]] | add')" 0
  change unlink leaf20 19
  change unlink spine3
}

case_opensm_suits_devices_that_differ() {
  madbind run --fabric fat-tree:8 -- ibnetdiscover -f | sed '/# "host3".* v=4/s/v=4/v=2/; /^Switch.*"spine1"/i mtu=1024\npkeys=8\nlinear_table=64\nmulticast_table=32' >mixed
  on_fabric --fabric mixed --sm --sm-log sm.log --sm-arg -Q
  exits 0 madbind audit
  same "host3's lanes" "$(smpquery portinfo "$(lid_of host3)" 1 | field OperVLs)" VL0-1
  same "the MTU towards spine1" "$(smpquery portinfo "$(lid_of leaf1)" 7 | field NeighborMTU)" 1024
  same "spine1's table" "$(smpquery switchinfo "$(lid_of spine1)" | field LinearFdbCap)" 64
  change device host5 --pkeys 128 --vls 15
  same "host5's P_Keys" "$(smpquery nodeinfo "$(lid_of host5)" | field PartCap)" 128
  same "the violations" "$(violations)" ""
}

case_a_service_level_that_opensm_maps_to_lane_15_is_dropped() {
  echo 'qos_sl2vl 0,1,2,15,4,5,6,7,0,1,2,3,4,5,6,7' >conf
  on_fabric --fabric fat-tree:8 --sm --sm-arg -Q --sm-arg "-F $PWD/conf"
  exits 0 "$MADBIND_BUILD/test/test_vendor" --run_test=on_a_fabric_that_drops_level_3
  has err 'No errors detected'
}

case_wrong_input_to_a_fault_changes_nothing() {
  on_fabric --fabric fat-tree:34 --up
  madbind save before
  printf 'Switch 4 "new"\n[1] "spine1"[8]\n[2] "leaf1"[1]\n' >port-in-use
  printf 'Switch 4 "new"\n[1] "spine1"[8]\n[2] "nobody"[1]\n' >unknown-peer
  printf 'Switch 4 "new"\n[1] "spine1"[13]\n' >no-such-port
  printf 'Switch 4 "new"\n[1] "spine1"[8]\n[2] "0x0200000002000007"[8]\n' >port-twice
  printf 'switchguid=0x0200000002000001\nSwitch 4 "new"\n[1] "spine1"[8]\n' >guid-exists
  printf 'Hca 1 "spine1"\n' >other-kind
  printf 'mtu=1024\nSwitch 12 "spine1"\n[9] "spine2"[9]\n' >other-mtu
  printf 'mtu=1500\nHca 1 "new"\n' >bad-mtu
  madbind discover >all-there
  local words expected
  while IFS='|' read -r words expected; do
    # shellcheck disable=SC2086 # Several words.
    exits 1 madbind fault $words
    has err "$expected"
  done <<'CASES'
link host1 1 spine1 8|port 1 of "host1" is in use: its cable leads to port 1 of "leaf1"
link spine1 8 leaf1 2|port 2 of "leaf1" is in use
link spine1 8 spine1 8|needs two ports
link spine1 8 nobody 1|no node with the name
link spine1 0 spine2 8|has ports 1 to 12, so not 0
add port-in-use|port 1 of "leaf1" is in use
add unknown-peer|no node with the name, description or GUID "nobody"
add no-such-port|has ports 1 to 12, so not 13
add port-twice|port 8 of "spine1" is given two cables
add guid-exists|exists already, on "leaf1"
add other-kind|already, of another kind
add other-mtu|with another value for mtu
add bad-mtu|bad-mtu:1: an MTU is
add all-there|in the fabric already
add missing|No such file
guid host2 0x0200000001000006|exists already, on "host3"
guid host2 0x0200000001000001|exists already, on "host1"
guid nobody 0x1234|no node with the name
device host2 --linear-table 64|not a switch
device leaf1 --vls 3|1, 2, 4, 8 or 15
route host1 5 1|not a switch
route leaf1 49152 1|routes the LIDs 1 to 49151
route leaf1 5 13|has ports 0 to 12
trap host1 128|only a switch
trap leaf1 64|128 to 131, 144, 145 and 256 to 259
trap leaf1 129 --port 13|has ports 0 to 12
unlink nobody|no node with the name
loss 1 --node nobody|no node with the name
CASES
  madbind save after
  cmp before after
  madbind wait --timeout 0
}

case_an_error_rate_for_one_attribute_of_one_node() {
  on_fabric --up
  madbind fault loss 1 --node host5 --attribute 0x15 --method 1 --skip 1 --count 2
  local host
  host=$(lid_of host5)
  smpquery nodeinfo "$host" >/dev/null
  smpquery portinfo "$(lid_of host6)" 1 >/dev/null
  smpquery portinfo "$host" 1 >/dev/null
  same "the packets lost so far" "$(lost)" 0
  has <(smpquery -t 100 portinfo "$host" 1) "^Lid:\.*$host$"
  same "the packets lost" "$(lost)" 2
}

case_opensm_hears_each_trap_and_represses_it() {
  on_fabric --fabric fat-tree:8 --sm --sm-log sm.log
  local number
  for number in 128 129 130 131 144 145 256 257 258 259; do
    madbind fault trap leaf2 $number --port 7
    eventually grep -q "num:$number " sm.log
  done
  has sm.log "num:129 .* LID:$(lid_of leaf2) Port 7"
  same "the violations" "$(violations)" ""
}

case_wait_gives_the_first_reason_and_sends_nothing() {
  on_fabric --fabric fat-tree:8
  exits 1 madbind wait --timeout 20
  has err 'not up: .* is Init, and no SM is running'
  same "the packets" "$(madbind status --json | jq .packets)" 0
}

case_up_gives_routes_that_a_fault_can_bend() {
  on_fabric --up
  exits 0 madbind run --fabric fat-tree:4 --up --embedded -- madbind audit
  madbind wait --timeout 0
  same "the SMs" "$(madbind status --json | jq '.clients | length')" 0
  madbind fault route leaf1 "$(lid_of host36)" 9
  same "the way" "$(madbind trace host1 host36 --json | jq -r '.[1].description')" spine3
  madbind fault route spine3 "$(lid_of host36)" 1
  exits 1 madbind wait --timeout 0
  has err "packets go round by .* to LID $(lid_of host36),"
}

case_status_tells_what_a_stock_tool_has_done_wrong() {
  on_fabric --fabric fat-tree:8 --up
  perfquery -R "$(lid_of host2)" 1
  same "the violations" "$(violations)" ""
  ibportstate -D 0,1,2 1 lid "$(lid_of host3)" >/dev/null
  same "host2's LID" "$(lid_of host2)" "$(lid_of host3)"
  same "the violations" "$(violations)" "duplicate_lid 1"
  has <(madbind status) '^duplicate_lid +1 +"host2" .* is given LID [0-9]+, which "host3" .* has'
}

case_each_console_command_of_ibsim_has_its_row() {
  needs ibsim
  local word words=0
  echo 'Hca 1 "a"' >net
  printf 'Help\nQuit\n' | IBSIM_SOCKNAME="help$$" timeout 60 ibsim net >help 2>&1 || true
  while read -r word; do
    grep -E '^\| `' "$source_dir/docs/simulator.md" | cut -d '|' -f 2 | grep -F "\`$word" >/dev/null || fail "the manual lacks $word"
    words=$((words + 1))
  done < <(sed -nE 's/^\t([A-Z!#][A-Za-z]*).*/\1/p' help)
  ((words > 15)) || fail "ibsim's help has only $words commands"
}

case_a_port_is_cleared_and_a_client_is_ended() {
  on_fabric --fabric fat-tree:8 --up
  madbind fault unlink host2
  madbind fault reset host2
  same "its port" "$(madbind run --node host2 -- madbind ports --json | jq -c '.[0] | [.lid, .state]')" '[0,"down"]'
  MADBIND_NODE=host3 ibping -S &
  clients() { [[ $(madbind status --json | jq '.clients | length') == "$1" ]]; }
  eventually clients 1
  kill "$(madbind status --json | jq '.clients[0].pid')"
  eventually clients 0
}

case_fast_clocks_are_the_same_for_every_program() {
  local name="fast $$" began=$SECONDS first second
  madbind sim --name "$name" --time-scale 1000 >ready 2>/dev/null &
  eventually grep -qsx ready ready
  first=$(madbind run --attach "$name" -- sh -c 'date +%s; sleep 600')
  second=$(madbind run --attach "$name" -- date +%s)
  ((second - first >= 600 && SECONDS - began < 600)) || fail "600 s took $((second - first)) s inside, and $((SECONDS - began)) s outside"
  exits 124 madbind run --attach "$name" -- timeout 300 sleep infinity
  exits 0 madbind run --attach "$name" -- "$MADBIND_BUILD/test/timed_waits"
  same "the waits that ended on time" "$(grep -c ': ok$' out)" 14
  # The fabric's own clock, too: the reply takes twenty minutes.
  madbind fault --attach "$name" delay 600s
  has <(madbind run --attach "$name" -- smpquery -t 3600000 -D nodedesc 0,1) leaf1
}

# With its default timers, that takes a minute.
case_with_fast_clocks_wait_sees_a_standby_take_over() {
  on_fabric --fabric fat-tree:8 --time-scale 10 --sm --sm-arg '-p 10'
  madbind run --node host8 -- opensm -d2 -f standby.log >/dev/null &
  MADBIND_TEST_PATIENCE=1200 eventually grep -qs 'Entering STANDBY state' standby.log
  kill -KILL "$(madbind status --json | jq '.clients[] | select(.is_sm and .node == "host1").pid')"
  one_sm() { [[ $(madbind status --json | jq '[.clients[] | select(.is_sm)] | length') == 1 ]]; }
  eventually one_sm
  madbind wait --timeout 1200000
  same "the SM's LID" "$(madbind ports --json | jq '.[0].sm_lid')" "$(lid_of host8)"
}

case_the_example_sm_bears_the_loss_of_each_mad() {
  exits 0 bash "$source_dir/docs/examples/lose_each_mad.sh" "$MADBIND_BUILD/docs/examples/subnet_manager"
  has out '^passed [2-9][0-9]{2} runs, each with another MAD lost$'
}

case_losing_each_mad_fails_an_sm_that_sweeps_only_once() {
  exits 1 env TIME_SCALE=100 bash "$source_dir/docs/examples/lose_each_mad.sh" "$MADBIND_BUILD/docs/examples/subnet_manager" --once
  has err 'the subnet is not up: '
  has err '^FAILED with no MAD lost'
}

run_case "$1"
