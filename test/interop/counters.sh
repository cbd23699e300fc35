#!/bin/bash
# madbind counters, beside perfquery.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm perfquery ibportstate jq
small=fat-tree:4,radix=4

case_counters_shows_the_ports_with_errors_as_perfquery_has_them() {
  on_fabric --sm
  exits 0 madbind counters
  has err 'no port has errors'
  madbind fault counter leaf3 2 symbol_errors 513
  madbind fault counter leaf3 2 excessive_buffer_overruns 3
  madbind fault counter host30 1 rcv_errors 7
  madbind fault counter host30 1 xmit_data 50000000000
  exits 0 madbind counters
  has out ' leaf3 +2 +[0-9]+ +host14 +1 +symbol_errors=513 excessive_buffer_overruns=3$'
  exits 0 madbind counters --json
  same "the ports" "$(jq -c 'map([.description, .port, .rcv_errors, .xmit_data >= 5e10])' out)" '[["leaf3",2,0,false],["host30",1,7,true]]'
  same "perfquery's view" "$(perfquery "$(jq '.[0].lid' out)" 2 | field ExcessiveBufferOverrunErrors)" 3
  exits 0 madbind counters --all --prometheus
  has out '^madbind_port_symbol_errors_total\{node_guid="0x[0-9a-f]{16}",description="leaf3",port="2"\} 513$'
  has out '^madbind_port_xmit_data_bytes_total\{.*"host30".*\} 2000000[0-9]{5}$'
  same "the hosts" "$(grep -c '^madbind_port_xmit_wait_total.*"host' out)" 36
  madbind fault loss 1 --class 4 --node host30 --port 1
  exits 1 madbind counters --timeout 100 --retries 2
  has err '"host30" .* PerfGet.*no reply'
  has out symbol_errors=513
  exits 1 madbind run --fabric fat-tree:4 -- madbind counters
  has err 'start a subnet manager'
}

case_port_0_and_a_counter_that_has_stopped_are_shown() {
  on_fabric --fabric "$small" --sm
  madbind fault counter leaf1 0 vl15_dropped 77
  madbind fault counter leaf1 2 symbol_errors 65535
  madbind fault counter leaf1 3 symbol_errors 65534
  exits 0 madbind counters
  has out ' leaf1 +0 .* vl15_dropped=77$'
  has out ' leaf1 +2 .* symbol_errors=65535\(saturated\)$'
  has out ' leaf1 +3 .* symbol_errors=65534$'
  # It cannot rise any more, which must not pass for a port with no new errors.
  exits 0 madbind counters --interval 10ms --json
  same "the ports" "$(jq -c 'map([.port, .saturated, .symbol_errors_per_second])' out)" '[[2,["symbol_errors"],null]]'
  exits 1 madbind counters --threshold symbol_errors=100000 --threshold vl15_dropped=100
  same "the rows" "$(grep -c leaf1 out)" 1
  has <(madbind counters --prometheus) '^madbind_port_counter_saturated\{.*port="2",counter="symbol_errors"\} 1$'
}

case_errors_are_read_in_64_bits_and_reset_in_both_widths() {
  on_fabric --fabric "$small" --sm
  local leaf
  leaf=$(lid_of leaf1)
  madbind fault counter leaf1 2 link_downed 5000000000
  same "the basic counter" "$(perfquery "$leaf" 2 | field LinkDownedCounter)" 255
  same "the wide one" "$(perfquery -x "$leaf" 2 | field LinkDownedCounter)" 5000000000
  exits 0 madbind counters --reset
  has out ' leaf1 +2 .* link_downed=5000000000$'
  same "both after a reset" "$(perfquery "$leaf" 2 | field LinkDownedCounter) $(perfquery -x "$leaf" 2 | field LinkDownedCounter)" '0 0'
  madbind fault counter leaf1 2 xmit_wait 7
  perfquery -x -R "$leaf" 2
  same "both after perfquery's" "$(perfquery "$leaf" 2 | field PortXmitWait) $(perfquery -x "$leaf" 2 | field PortXmitWait)" '7 0'
}

case_two_ports_with_one_lid_are_not_taken_for_each_other() {
  on_fabric --fabric "$small" --sm
  local lid
  lid=$(lid_of host3)
  kill -STOP "$(sm_pid)"
  ibportstate -D 0,1,2 1 lid "$lid" >/dev/null
  madbind fault counter host3 1 symbol_errors 77
  exits 1 madbind counters --json
  same "the ports shown" "$(jq length out)" 0
  has err "\"host2\" .*another port has LID $lid too"
  has err "\"host3\" .*another port has LID $lid too"
}

case_thresholds_decide_what_is_shown_and_the_exit_code() {
  on_fabric --fabric "$small" --sm
  madbind fault counter leaf1 2 symbol_errors 10
  madbind fault counter leaf2 1 xmit_wait 5000
  exits 0 madbind counters --threshold symbol_errors=10
  has err 'no port is over its thresholds'
  exits 1 madbind counters --threshold symbol_errors=9
  has out symbol_errors=10
  printf '# Ours.\r\nSymbolErrorCounter=10\r\n\r\nPortXmitWait = 1000\r\n' >limits
  exits 1 madbind counters --threshold-file limits
  has out ' leaf2 +1 .* xmit_wait=5000$'
  lacks out symbol_errors
  exits 2 madbind counters --threshold symbols=1
  echo 'SymbolErrorCounter=many' >limits
  exits 1 madbind counters --threshold-file limits
  has err 'limits:1: '
}

case_an_interval_shows_only_new_errors_with_their_rates() {
  on_fabric --fabric "$small" --sm
  madbind fault counter leaf1 2 symbol_errors 10
  exits 0 madbind counters --interval 10ms
  has err 'no port has new errors'
  (for ((value = 1; ; value++)); do madbind fault counter leaf2 1 rcv_errors $value; done) &
  rises() { madbind counters --interval 100ms --json >out && [[ $(jq length out) == 1 ]]; }
  eventually rises
  holds '.[0] | .description == "leaf2" and .seconds >= 0.09 and .rcv_errors_per_second > 0 and .rcv_errors_per_second * .seconds <= .rcv_errors + 0.5
    and .symbol_errors_per_second == 0' <out || fail "the rates are wrong: $(<out)"
}

case_a_reset_clears_what_it_has_shown() {
  on_fabric --fabric "$small" --sm
  madbind fault counter host3 1 symbol_errors 77
  madbind fault counter host3 1 xmit_wait 5000
  madbind fault counter host3 1 xmit_data 50000000000
  if madbind counters --reset >/dev/full; then fail "output that was lost has passed"; fi
  exits 0 madbind counters --reset
  has out symbol_errors=77
  perfquery "$(lid_of host3)" 1 >basic
  same "the errors and waits" "$(field SymbolErrorCounter <basic) $(field PortXmitWait <basic)" '0 0'
  (($(perfquery -x "$(lid_of host3)" 1 | field PortXmitData) < 10000)) || fail "the 64-bit counters were not reset"
}

case_prometheus_has_the_state_rate_and_peer_of_each_link() {
  on_fabric --fabric "$small" --sm
  kill -STOP "$(sm_pid)"
  madbind fault unlink host4 1
  exits 0 madbind counters --prometheus
  has out '^madbind_link_state\{.*"leaf2",port="2"\} 1$'
  has out '^madbind_link_state\{.*"leaf1",port="3"\} 4$'
  has out '^madbind_link_rate_bytes_per_second\{.*"leaf1",port="3"\} 12500000000$'
  has out '^madbind_link_info\{.*"leaf1",port="3",state="active",rate="4xEDR",peer_guid="0x[0-9a-f]{16}",peer_description="spine1",peer_port="1"\} 1$'
}

case_counters_are_read_in_a_partition_that_works_and_no_error_is_made() {
  echo 'Default=0x7fff : ALL=limited, SELF=full; manage=0x10 : ALL=full;' >partitions
  exits 0 run --fabric "$small" --sm --sm-arg '-P partitions' --node host3 -- madbind counters
  has err 'no port has errors'
  echo 'Default=0x7fff : ALL=limited, ALL_SWITCHES=full, SELF=full;' >partitions
  exits 1 run --fabric "$small" --sm --sm-arg '-P partitions' --node host3 -- sh -c 'madbind counters; madbind counters --json'
  has err '"host4" .* shares no partition with "host3"'
  same "the ports with errors" "$(jq length out)" 0
}

case_a_reply_may_come_back_on_another_plane() {
  # host1 gets a second plane, in the place of host4, by which leaf2 replies.
  run --fabric "$small" --up -- madbind save sound
  local own='guid 0x0200000001000003 lid 1 sm_lid 1 prefix 0xfe80000000000000'
  sed -E "/^ca .*\"host4\"/,/^\$/d; s/peer 0x0200000001000008 1/peer 0x0200000001000002 2/; s/^end .*/end edited/
    /^switch .*\"leaf2\"/,/^\$/s/routes 0 255 [0-9]/routes 0 255 2/
    s/^ca .*\"host2\"/  port 2 active peer 0x0200000002000002 2 rate 4xEDR $own\\n&/" sound >planes
  exits 0 run --fabric planes -- madbind counters --all
  has out ' leaf2 +2 .* host1 +2'
}

case_a_port_that_is_down_has_its_last_peer() {
  on_fabric --fabric "$small" --sm
  madbind discover >before
  eventually grep -qs 0x0200000001000009 "$MADBIND_FOLDER/neighbors"
  kill -STOP "$(sm_pid)"
  madbind fault unlink leaf2 2
  exits 0 madbind counters --last-seen before
  has out ' leaf2 +2 .* was host4 +1 +link_downed=1$'
  exits 0 madbind counters --json
  same "what opensm remembers" "$(jq -c 'map([.is_down, .peer_guid])' out)" '[[true,"0x0200000001000009"]]'
}

run_case "$1"
