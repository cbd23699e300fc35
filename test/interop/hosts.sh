#!/bin/bash
# Living hosts under stock opensm, and what else a script needs to test an SM's handling of hosts.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm saquery perfquery jq

hosts_hold() { madbind status --json | jq .hosts | holds "$1"; }
members_of() { saquery --smkey 1 -m | grep -c "MGID\.*$1\$"; }

case_hosts_join_ask_for_paths_and_join_again_at_a_new_sm() {
  on_fabric --hosts ipoib --time-scale 5
  printf 'sminfo_polling_timeout 1000\npolling_retry_number 3\n' >conf
  opensm -p 10 -f master.log >/dev/null &
  local master=$!
  madbind wait
  same "the members" "$(members_of ff12:401b:ffff::ffff:ffff) $(members_of ff12:601b:ffff::1) $(members_of ff12:601b:ffff::1:ff00:5)" '36 36 1'
  exits 0 madbind audit --sm-key 1 --timeout 5000
  madbind fault job-start --peers 5
  madbind wait
  hosts_hold '.paths == 36 * 5 and .failed_paths < .paths and .pending_paths == 0' || fail "the job has not run: $(madbind status)"

  mkdir standby
  OSM_CACHE_DIR=standby MADBIND_NODE=host36 opensm -F conf -d2 -p 1 -f standby.log >/dev/null &
  eventually grep -qs STANDBY standby.log
  kill -KILL $master
  eventually grep -qs 'SUBNET UP' standby.log
  madbind wait --timeout 600000
  same "the members at the new SM" "$(members_of ff12:401b:ffff::ffff:ffff)" 36
  exits 0 madbind status
  has out '^36 of 36 living hosts have joined\. The last recovery took [0-9.]+ s\.$'
  has out '^[0-9]+ of their [0-9]+ queries have failed, and [0-9]+ of the 180 for paths'
  has out '^No violations'
  kill $!
}

case_hosts_follow_a_new_partition_file() {
  echo 'Default=0x7fff,ipoib : ALL=limited, SELF=full;' >p.conf
  on_fabric --hosts ipoib --sm --sm-arg "-P $PWD/p.conf"
  hosts_hold '.joined == 36' || fail "--sm has not waited for the hosts: $(madbind status)"
  printf 'blue=0x10,ipoib : 0x0200000001000005=full, 0x0200000001000007=full;\nplain=0x20 : ALL=full;\n' >>p.conf
  madbind fault service-time 2ms
  kill -HUP "$(sm_pid)"
  has_blue() { madbind wait --idle 500ms && [[ $(MADBIND_NODE=host2 members_of ff12:401b:8010::ffff:ffff) == 2 ]]; }
  eventually has_blue
  hosts_hold '.joined == 36' || fail "a partition with no IPoIB is in the way: $(madbind status)"
}

case_trees_that_were_never_written_fail_wait_and_the_audit() {
  on_fabric --hosts ipoib
  madbind fault loss 1 --attribute 0x1b --method 2 --node leaf2
  opensm -f sm.log >/dev/null &
  is_left_out() { { madbind wait --timeout 0 2>&1 || true; } | grep -q 'the multicast tree of .* leaves out "host7"'; }
  eventually is_left_out
  is_found() { { madbind audit --json || true; } | holds 'any(.findings[]; .kind == "unreachable" and (.text | test("leaves out .host7")))'; }
  eventually is_found
  kill $!
}

case_the_audit_sees_a_host_that_cannot_join_and_a_group_past_a_switchs_table() {
  on_fabric --hosts ipoib --sm
  says() { { madbind "${@:2}" 2>&1 || true; } | grep -qE "$1"; }
  madbind fault device leaf2 --multicast-table 2
  eventually says 'tree of LID 0xc002 leaves out "host7"' wait --timeout 0
  eventually says '^unreachable: .*tree of LID 0xc002 leaves out "host7"' audit
  madbind fault degrade host20 1 1xSDR
  eventually says '"host20" .* has not joined its groups: .* higher rate or MTU' wait --timeout 0
  eventually says '^unreachable: "host20" .* has not joined its groups' audit
  has <(madbind status) 'The last to fail was from "host20" .*MCMemberRecord'
}

case_opensm_hears_of_a_new_description_and_of_a_pkey_at_a_switch() {
  printf 'Default=0x7fff : ALL=limited, SELF=full;\n' >p.conf
  on_fabric --sm --sm-arg "-P $PWD/p.conf" --sm-arg -d2 --sm-log sm.log
  madbind fault rename host5 'gpu5 mlx5_0'
  is_renamed() { saquery -N | grep -q 'gpu5 mlx5_0'; }
  eventually is_renamed
  # Two limited members cannot talk, and the switch in front of the second says so.
  MADBIND_NODE=host2 perfquery -t 10 "$(lid_of host9)" >/dev/null 2>&1 || true
  eventually grep -q 'num:259' sm.log
  madbind fault trap leaf3 129 --details 0000:0063:07
  eventually grep -qE 'num:129 .* Port 7' sm.log
  exits 2 madbind fault trap leaf3 129 --details 123
  has err 'pairs of hexadecimal digits'
}

case_wrong_use_is_explained() {
  exits 2 madbind run --hosts linux -- true
  has err 'ipoib or none'
  exits 2 madbind run --hosts ipoib --embedded -- true
  has err 'leave --embedded out'
  exits 2 madbind run -- madbind wait --timeout 0 --idle 1s
  has err 'at least as long'
  exits 1 madbind run -- madbind fault job-start
  has err 'start it with --hosts ipoib'
  exits 1 madbind run --up --hosts ipoib -- sh -c 'until madbind status | grep -q "^[1-9][0-9]* of their"; do sleep 0.05; done; madbind wait --timeout 0'
  has err 'has not joined its groups: .*, and no SM is running'
}

run_case "$1"
