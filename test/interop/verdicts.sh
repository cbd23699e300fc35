#!/bin/bash
# What wait and audit say of stock opensm's subnets: no false all-clear, and no false alarm.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm sminfo ibportstate jq
small=fat-tree:4,radix=4 # host1 and host2 are on leaf1, whose ports 3 and 4 are its uplinks.
real=${MADBIND_TEST_TOPOLOGIES:-}

# kinds AUDIT-OPTION...
kinds() { { madbind audit --json "$@" || true; } | jq -r '.findings | map(.kind) | unique | join(" ")'; }
is_sound() { madbind audit "$@" >/dev/null 2>&1; }

# second_sm NODE OPTION...
second_sm() {
  mkdir second
  OSM_CACHE_DIR=$PWD/second madbind run --node "$1" -- opensm "${@:2}" -d2 -f second/log >/dev/null &
}

case_two_masters_fail_wait_and_audit() {
  on_fabric --fabric "$small" --sm --sm-arg '-s 0'
  echo 'ignore_other_sm TRUE' >conf
  second_sm host4 -F conf -s 0
  eventually grep -qs 'SUBNET UP' second/log
  same "the findings" "$(kinds)" several_masters
  exits 1 madbind wait --timeout 0
  has err '2 SMs are master'
}

case_an_sm_that_has_died_is_blamed_and_one_that_has_left_is_not_waited_for() {
  local library
  for library in '' --keep-osmvendor; do
    exits 0 run --fabric "$small" $library -- sh -c 'opensm -o -f log && madbind wait'
    # shellcheck disable=SC2016 # For the inner shell.
    exits 1 run --fabric "$small" $library -- sh -c 'opensm -f log & madbind wait; kill -KILL $!; wait; madbind audit; madbind wait --timeout 100'
    has out '^no_master: no SM is running'
    has err 'not up.*no SM is running'
  done
  exits 0 run --fabric "$small" --up -- sh -c 'madbind wait && madbind audit && madbind save up'
  exits 0 madbind audit --saved up
  lacks err subnet_manager
  run --fabric "$small" --sm -- madbind save managed
  exits 0 run --fabric managed -- sh -c 'madbind wait && madbind audit'
}

case_a_frozen_sm_is_no_master_and_a_silent_sa_is_no_sa() {
  on_fabric --fabric "$small" --sm
  madbind fault loss 1 --class 3
  same "the findings" "$(kinds --retries 0)" no_sa
  exits 1 madbind wait --timeout 0
  has err 'the SA at "host1" .* does not answer'
  madbind fault heal
  exits 0 madbind wait
  kill -STOP "$(sm_pid)"
  same "the findings" "$(kinds)" no_master
  exits 1 madbind wait --timeout 0
}

case_a_standby_is_no_fault_but_following_it_is() {
  on_fabric --fabric "$small" --sm --sm-arg '-p 10 -s 0'
  second_sm host4 -p 1
  eventually grep -qs 'Entering STANDBY' second/log
  exits 0 madbind wait
  # The master's sweep for the newcomer would undo the fault.
  is_misled() { ibportstate -D 0,1,2 1 smlid "$(lid_of host4)" >/dev/null && ! madbind wait --timeout 0 2>why && ! madbind audit >out; }
  eventually is_misled
  has out "^misconfigured: at \"host2\" .* the SM is taken to be at LID $(lid_of host4), not at LID 1"
  has why 'the SM is taken to be at'
}

case_the_sas_members_are_checked_with_its_key() {
  printf 'sa_key 0x5ec2e7c0ffee\n' >opensm.conf
  on_fabric --fabric "$small" --sm --sm-arg '-F opensm.conf'
  local host
  for host in 2 3 4; do
    madbind run --node "host$host" -- madbind acm --socket "acm$host" --name "node$host" >"ready$host" &
    eventually grep -qs ready "ready$host"
  done
  eventually is_sound --sm-key-file opensm.conf
  exits 0 madbind audit
  has err 'not checked: multicast_members .*--sm-key-file'
  madbind audit --sm-key-file opensm.conf --json | holds '.not_checked == []' || fail "the key has not been used"
  madbind save --sm-key-file opensm.conf today
  lacks today "5ec2e7c0ffee|$((0x5ec2e7c0ffee))"
  # The port of host4 leaves leaf2's part of each tree.
  sed -E '/^switch .*"leaf2"/,/^$/s/^(  group [^ ]+ 1) 2/\1/; s/^end .*/end edited/' today >torn
  exits 1 madbind audit --saved torn
  has out '^unreachable: .* leaves out "host4" .* which the SA has let join'
}

case_a_path_with_more_mtu_than_its_links_is_found() {
  on_fabric --fabric "$small" --sm --sm-arg '-s 0'
  local port
  for port in 3 4; do
    ibportstate -D 0,1 $port mtu 2 >/dev/null
    ibportstate -D 0,1,$port 1 mtu 2 >/dev/null
  done
  exits 1 madbind audit
  has out '^misconfigured: .*the SA gives paths an MTU of [0-9]+ over a link that carries 512; it cuts off 8 pairs of hosts$'
}

case_ignore_keeps_the_finding_and_clears_the_exit_code() {
  on_fabric --fabric "$small" --sm
  madbind fault degrade leaf1 3 1xEDR
  madbind wait
  exits 1 madbind audit --ignore credit_loop
  exits 0 madbind audit --ignore slow_link
  has out '^slow_link: .*\(ignored\)$'
  has err '1 finding \(1 ignored\)'
  exits 2 madbind audit --ignore slow
  has err 'takes one of unreachable, '
}

case_adaptive_routing_is_named_for_each_switch_that_may_have_it() {
  on_fabric --fabric "$source_dir/test/interop/topologies/mixed.topo" --sm
  exits 0 madbind audit --ignore slow_link
  has err 'not checked: .*adaptive_routing$'
  exits 0 madbind trace 1 44
  has err 'not checked: adaptive_routing. If "MF0;core-1:SW41/U1", "MF0;rack 2 \(old\):SW36/U1", "unmanaged switch" use it'
}

# Three leaves and two spines, each with its aggregation node, which come first in the file.
sharp_tree() {
  local switch leaf
  for switch in leaf{1,2,3} spine{1,2}; do
    printf 'Hca 1 "an-%s" # "Mellanox Technologies Aggregation Node"\n[1] "%s"[9]\n\n' "$switch" "$switch"
  done
  for leaf in 1 2 3; do
    printf 'Hca 1 "host%d"\n[1] "leaf%d"[1]\n\n' $leaf $leaf
    printf 'Switch 9 "leaf%d"\n[1] "host%d"[1]\n[3] "spine1"[%d]\n[4] "spine2"[%d]\n[9] "an-leaf%d"[1]\n\n' $leaf $leaf $leaf $leaf $leaf
  done
  for switch in 1 2; do
    printf 'switchguid=0x70%d\nSwitch 9 "spine%d"\n[9] "an-spine%d"[1]\n' $switch $switch $switch
    for leaf in 1 2 3; do printf '[%d] "leaf%d"[%d]\n' $leaf $leaf $((switch + 2)); done
    echo
  done
}

case_aggregation_nodes_and_the_gaps_of_updn_raise_no_alarm() {
  sharp_tree >tree
  printf '0x701\n0x702\n' >roots
  on_fabric --fabric tree --sm --sm-arg '-R updn -a roots'
  has <(smpquery -D nodedesc 0) 'host1$'
  exits 0 madbind audit
  exits 0 run --fabric tree --up -- madbind audit
  madbind fault unlink leaf2 3
  exits 0 madbind wait
  exits 0 madbind audit
  # A real host on that spine cannot reach leaf2 any more.
  madbind fault add $'Hca 1 "perched"\n[1] "spine1"[8]'
  is_blamed() { ! madbind audit >out 2>/dev/null && grep -q '^unreachable: "leaf2" .* has no route.* cuts off 1 pair of hosts' out; }
  eventually is_blamed
}

case_the_stale_routes_of_the_unicast_cache_raise_no_alarm() {
  on_fabric --sm --sm-arg -A
  local gone
  gone=$(lid_of host9)
  madbind fault unlink host9 1
  exits 0 madbind wait
  exits 0 madbind audit
  exits 1 madbind trace host1 "$gone"
  has err 'port 3 is down'
}

case_updn_on_a_real_fabric_with_aggregation_nodes_raises_no_alarm() {
  [[ -n $real ]] || skip "MADBIND_TEST_TOPOLOGIES is not set"
  local file=$real/topograph-example.topo
  has "$file" 'Aggregation Node'
  # The roots are the switches that have no host.
  madbind discover --saved "$file" --json | jq -r '(.nodes | INDEX(.node_guid)) as $at | [.links[] | [.from_guid, .to_guid]
    | select(any($at[.[]]; .type != "switch" and (.description | test("Aggregation Node") | not)))[]] as $leaves
    | [.nodes[] | select(.type == "switch").node_guid] - $leaves | .[]' >roots
  has roots 0x
  exits 0 run --fabric "$file" --sm --sm-arg '-R updn -a roots' -- madbind audit
}

run_case "$1"
