#!/bin/bash
# madbind discover, and what every tool can say of its own traffic.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibnetdiscover dot jq tshark

case_discover_prints_what_ibnetdiscover_does_and_that_loads_again() {
  on_fabric --fabric fat-tree:648 --sm --node host300
  madbind fault degrade leaf2 19 1xSDR
  madbind discover >ours
  diff <(ibnetdiscover | records) <(records <ours)
  diff ours <(madbind run --fabric ours -- madbind discover)
  madbind fault loss 0.03
  diff <(grep -v ' lid ' ours) <(madbind discover --window 500 | grep -v ' lid ')
  madbind fault heal
  same "the JSON" "$(madbind run --node leaf1 -- madbind discover --json | jq -c '[.nodes, .links, .problems | length]')" '[702,1296,0]'
}

case_diff_finds_links_that_are_cut_degraded_moved_or_added() {
  on_fabric
  madbind discover >good
  exits 0 madbind discover --diff good
  same "the output" "$(cat out)" ""
  madbind fault unlink host7 1
  madbind fault degrade leaf1 7 1xSDR
  exits 1 madbind discover --diff good
  has out '^missing .* leaf2\[1\] - host7\[1\] 4xEDR +-$'
  has out '^degraded .* leaf1\[7\] - spine1\[1\] 4xEDR +leaf1\[7\] - spine1\[1\] 1xSDR$'
  same "the lines" "$(wc -l <out)" 3

  wiring() { printf 'Hca 1 "a"\n[1] "s"[1]\n\nHca 1 "b"\n[1] "s"[%s]\n\nSwitch 8 "s"\n[1] "a"[1]\n[%s] "b"[1]\n%b' "$1" "$1" "${2:-}"; }
  wiring 2 >plan
  wiring 3 >moved
  wiring 2 '[7] "s"[8]\n[8] "s"[7]\n' >extra
  exits 1 madbind run --fabric moved -- madbind discover --diff plan --json
  same "the move" "$(jq -c 'map([.change, .expected_to_port, .to_port])' out)" '[["moved",2,3]]'
  exits 0 madbind run --fabric extra -- madbind discover --diff plan
  has out '^added .* s\[7\] - s\[8\]'
}

case_diff_gives_no_all_clear_for_a_link_that_is_only_nearly_right() {
  on_fabric --fabric fat-tree:4,radix=4,rate=4xFDR10 --sm
  madbind discover >plan
  sed 's/ 4xFDR10//' plan >without-rates
  kill -STOP "$(sm_pid)"
  exits 0 madbind discover --diff without-rates
  madbind fault unlink leaf1 3
  madbind fault relink leaf1 3
  exits 1 madbind discover --diff plan
  has out '^inactive .*leaf1\[3\]'
  madbind fault degrade leaf1 4 4xQDR
  exits 1 madbind discover --diff plan
  has out '^degraded .*leaf1\[4\].*4xQDR'
  exits 1 madbind discover --diff without-rates
  has out '^degraded .*leaf1\[4\].*4xQDR'
}

case_diff_gives_no_all_clear_after_an_incomplete_walk() {
  on_fabric --fabric fat-tree:4,radix=4
  madbind fault unlink host4 1
  madbind discover >plan
  madbind fault relink host4 1
  madbind fault silence host4
  exits 1 madbind discover --diff plan --timeout 100 --retries 2
  has err leaf2
  lacks err 'every link is as expected'
}

case_a_ring_is_found_whole_when_the_long_way_round_is_the_quicker() {
  on_fabric --fabric torus:70
  madbind fault delay 5ms --node switch1 --port 2
  exits 0 madbind discover --json --timeout 2000
  same "the nodes" "$(jq '.nodes | length' out)" 140
}

case_discover_goes_on_past_dead_nodes_and_names_them() {
  on_fabric
  madbind fault silence host9
  madbind fault silence spine2
  exits 1 madbind discover --timeout 100 --retries 2
  has err 'the node beyond "leaf2" \(0x[0-9a-f]+\) port 3: SubnGet\(NodeInfo\) to route 0,1,[0-9]+,2,3: no reply after 3 tries'
  same "the dead ends" "$(wc -l <err)" 7
  same "the nodes" "$(madbind run --fabric out -- madbind discover --json | jq '.nodes | length')" 46
  exits 1 madbind discover --timeout 100 --retries 2 --dot
  has <(dot -Tsvg out) '>no answer<'
}

case_the_picture_has_tiers_folds_hosts_and_marks_slow_links() {
  on_fabric --fabric fat-tree:648
  madbind fault degrade leaf3 20 1xQDR
  madbind fault degrade host40 1 4xSDR
  madbind discover --dot | dot -Tplain >plain
  same "the nodes in each row" "$(awk '$1 == "node" { print $4 }' plain | sort -g | uniq -c | awk '{ printf "%s ", $1 }')" '1 36 18 '
  has plain '"leaf3\\n17 hosts"'
  has <(madbind run --fabric fat-tree:4,radix=4 -- madbind discover --dot | dot -Tjson | jq -r '.edges[] | "\(.taillabel) \(.headlabel)"') '^(3 1|1 3)$'
  same "the red links" "$(grep -c '^edge.* red$' plain)" 2
}

case_a_description_stays_text_in_every_form() {
  printf 'Hca 1 "a" # "x\\" ]; \\N &lt; \033[2J\377"\n[1] "b"[1]\n\nHca 1 "b"\n[1] "a"[1]\n' >odd.topo
  on_fabric --fabric odd.topo --sm
  local expected='x\" ]; \N &lt; \x1b[2J\xff'
  same "in JSON" "$(madbind discover --json | jq -ac '.nodes[0].description')" '"x\\\" ]; \\N &lt; \u001b[2J\ufffd"'
  same "in the picture" "$(madbind discover --dot | dot -Tjson | jq -r '[.objects[]._ldraw_[]?.text // empty] | join("")')" "b$expected"
  same "in a table" "$(madbind counters --all | grep -cF "$expected")" 2
  same "for Prometheus" "$(madbind counters --all --prometheus | grep ^madbind_port_ | grep -cF 'description="x\\\" ]; \\N &lt; \\x1b[2J\\xff",')" 17
  madbind discover >again
  same "once it is loaded again" "$(madbind run --fabric again -- madbind discover --json | jq -r '.nodes[0].description')" 'x\" ]; \N &lt;  [2J '
}

case_progress_shows_on_a_terminal_only_and_ctrl_c_ends_it() {
  on_fabric
  madbind fault silence host9
  # A job in the background would inherit an ignored SIGINT.
  { eventually grep -qs 'nodes found' screen && printf '\3'; } |
    exits 130 script -qfec 'exec env --default-signal=INT madbind discover --timeout 600000' screen
  has screen 'madbind: 47 nodes found, 1 questions left'
  exits 1 madbind discover --timeout 700 --retries 0
  lacks err 'nodes found'
}

case_a_tool_and_the_drop_in_give_their_counters_and_a_capture() {
  on_fabric
  MADBIND_COUNTERS=1 MADBIND_CAPTURE=sm.pcap opensm -d2 -f sm.log >/dev/null &
  local sm=$!
  eventually grep -qsE 'counters of port 0x[0-9a-f]+: packets_sent=[0-9]{4,} .* latency_max_us=' sm.log
  eventually grep -qs 'SUBNET UP' sm.log
  madbind fault delay 3ms
  exits 0 madbind sa nodes --stats --capture sa.pcap
  has err 'requests=1 requests_answered=1 transfers_received=1 latency_mean_us=[0-9]{5}'
  same "the packets" "$(tshark -r sa.pcap -Y infiniband.mad.mgmtclass==3 2>/dev/null | wc -l)" \
    "$(($(sed -E 's/.*packets_sent=([0-9]+) packets_received=([0-9]+).*/\1 + \2/' err)))"
  kill $sm
  wait $sm
  has <(tshark -r sm.pcap 2>/dev/null) 'SubnSet\(LinearForwardingTable\)'
  exits 1 madbind sa nodes --capture no/such/folder
  has err 'cannot write the capture'
}

case_a_walk_is_paced_and_loses_nothing_to_devices_that_hold_little() {
  on_fabric --fabric fat-tree:144
  madbind discover >quick.topo
  madbind fault service-time 250us
  madbind fault smp-queue 2
  exits 0 madbind discover --timeout 5000
  diff <(records <quick.topo) <(records <out)
}

run_case "$1"
