#!/bin/bash
# Stock opensm with the options and the events that a simulator must bear.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibstat jq

case_routing_engines_and_qos() {
  local engine
  printf '0x020000000200000%s\n' 7 8 9 a b c >roots
  for engine in ftree updn; do
    exits 0 madbind run --sm --sm-log sm.log --sm-arg "-R $engine" --sm-arg "-a $PWD/roots" -- sh -c 'ibtracert 1 48 && dump_fts'
    has sm.log "$engine tables configured on all switches"
    same "the hosts that $engine routes" "$(grep -c 'Channel Adapter' out)" $((12 * 36))
    lacks sm.log 'ERR '
  done
  printf 'qos_sl2vl 7,6,5,4,3,2,1,0,7,6,5,4,3,2,1,0\nqos_vlarb_low 0:11,1:22\n' >conf
  exits 0 madbind run --sm --sm-log sm.log --sm-arg -Q --sm-arg "-F $PWD/conf" -- sh -c 'smpquery -D sl2vl 0,1 3; smpquery -D vlarb 0,1 3'
  same "the maps" "$(grep -c 'out  3: | 7| 6| 5|' out)" 13
  has out 'WEIGHT: \|0xB \|0x16\|'
  lacks sm.log 'ERR '
}

case_lmc_2_and_no_pacing() {
  on_fabric --fabric fat-tree:288 --sm --sm-log sm.log --sm-arg '-l 2' --sm-arg '--maxsmps 0'
  local base path
  base=$(lid_of host200)
  for path in 0 1 2 3; do same "LID + $path" "$(smpquery nodedesc $((base + path)) | field 'Node Description')" host200; done
  (($(for path in 0 1 2 3; do ibtracert "$(lid_of host1)" $((base + path)) | grep -o 'spine[0-9]*'; done | sort -u | wc -l) > 1)) ||
    fail "the four LIDs take one path"
  lacks sm.log 'ERR '
}

case_partitions_keep_limited_members_apart() {
  echo 'Default=0x7fff: ALL=limited, SELF=full; Blue=0x0005: 0x0200000001000005=full, 0x0200000001000007;' >partitions
  on_fabric --sm --sm-log sm.log --sm-arg "-P $PWD/partitions"
  has <(smpquery pkeys "$(lid_of host2)") ' 0x7fff 0x8005 '
  has <(perfquery "$(lid_of host3)" 1) '^PortSelect:\.*1$'
  lacks sm.log 'ERR '
  exits 255 madbind run --node host2 -- perfquery -t 10 "$(lid_of host3)" 1
  (($(madbind status --json | jq .drops.wrong_partition) > 0)) || fail "no packet was dropped for its P_Key"
  (($(perfquery "$(lid_of leaf1)" 3 | field PortXmitConstraintErrors) > 0)) || fail "the switch did not enforce it"
}

case_an_m_key_shuts_out_those_who_lack_it() {
  printf 'm_key 0x1234\nm_key_protection_level 2\n' >conf
  on_fabric --sm --sm-log sm.log --sm-arg "-F $PWD/conf"
  same "the node, with the key" "$(smpquery -y 0x1234 nodedesc 2 | field 'Node Description')" leaf1
  lacks sm.log 'ERR '
  exits 255 smpquery -t 10 nodedesc 2
  eventually grep -q 'num:256 (Bad M_Key)' sm.log
}

case_the_performance_manager_notices_errors() {
  on_fabric --sm --sm-log sm.log --sm-arg --perfmgr --sm-arg '--perfmgr_sweep_time_s 1'
  swept() { (($(madbind status --json | jq '.packets - .smps') > 1000)); }
  eventually swept
  lacks sm.log 'ERR '
  madbind fault counter spine2 3 symbol_errors 77
  eventually grep -q 'SymbolErrorCounter : 77 : node "spine2".* port 3' sm.log
}

case_it_routes_round_a_cut_link() {
  on_fabric --sm
  local far port
  far=$(lid_of host36)
  uplink() { ibtracert -t 20 1 "$far" 2>&1 | sed -nE '/^To ca/ { x; p }; s/^\[([0-9]+)\].*"spine.*/\1/; T; h'; }
  port=$(uplink)
  madbind fault unlink leaf1 "$port"
  rerouted() { [[ $(uplink) =~ ^[0-9]+$ && $(uplink) != "$port" ]]; }
  eventually rerouted
  madbind fault relink leaf1 "$port"
  all_active() { (($(iblinkinfo | grep -c Active/) == 144)); }
  eventually all_active
}

# takes_over_after SIGNAL
takes_over_after() {
  printf 'sminfo_polling_timeout 200\npolling_retry_number 2\n' >conf
  on_fabric --sm --sm-arg '-p 10'
  madbind run --node host36 -- opensm -F conf -d2 -f standby.log >/dev/null &
  eventually grep -qs 'Entering STANDBY state' standby.log
  kill "-$1" "$(madbind status --json | jq '.clients[] | select(.is_sm and .node == "host1").pid')"
  eventually grep -q 'SUBNET UP' standby.log
  exits 0 madbind run --node host20 -- sh -c 'sminfo; saquery -N'
  has out 'sm guid 0x200000001000049, .* SMINFO_MASTER'
  same nodes "$(grep -c NodeRecord out)" 48
}

case_a_standby_takes_over_from_a_killed_master() { takes_over_after KILL; }

case_a_standby_takes_over_from_a_frozen_master() { takes_over_after STOP; }

case_all_paths_of_648_hosts_reach_a_far_node_the_same_at_10_percent_loss() {
  on_fabric --fabric fat-tree:648 --sm --node host648
  madbind sa paths --timeout 60000 >clean
  madbind fault loss 0.1
  madbind sa paths --retries 8 >lossy
  same "the records" "$(($(wc -l <clean) - 1))" 492804
  cmp clean lossy
  has <(madbind status --json) '"loss": ?[0-9]{5}'
}

case_200_clients_ask_for_2000_paths_each_during_sweeps() {
  on_fabric --fabric fat-tree:648 --sm --sm-log sm.log --sm-arg -d2
  madbind fault unlink leaf36 19
  "$MADBIND_BUILD/test/test_services" --run_test=job_start >out 2>&1 &
  madbind fault relink leaf36 19
  wait $! || true
  has out 'No errors detected'
  link_is_active() { madbind run --node host648 -- iblinkinfo >links && ! grep -qE 'Down|Init|Armed' links; }
  eventually link_is_active
  same "the nodes afterwards" "$(madbind sa nodes --json | jq length)" 702
  lacks sm.log 'ERR 54'
}

run_case "$1"
