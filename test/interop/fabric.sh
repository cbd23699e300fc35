#!/bin/bash
# The served fabric: its life, its clients, its faults and its captures.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibping tshark jq

clients_are() { [[ $(madbind status --json | jq '[.clients[] | select(.classes | contains("0x32"))] | length') == "$1" ]]; }

case_a_named_fabric_lasts_until_it_is_stopped_and_then_its_ports_go() {
  local name="lab $$" fabric client code=0
  madbind sim --name "$name" --fabric fat-tree:8 --sm >ready 2>hint &
  fabric=$!
  eventually grep -qsx ready ready
  has hint "madbind run --attach 'lab $$' -- COMMAND"
  exits 1 madbind sim --name "$name"
  has err 'already running'
  madbind run --attach "$name" --node host2 -- madbind echo --serve >serving 2>server.err &
  client=$!
  eventually grep -qsx ready serving
  exits 0 madbind fault --attach "$name" silence host3
  exits 255 madbind run --attach "$name" -- smpquery -t 5 -D nodeinfo 0,1,3
  exits 1 madbind fault unlink --attach "$name" host3 2
  has err '"host3" has ports 1 to 1'
  exits 0 madbind status --attach "$name"
  has out '^  silent_node +[1-9]'
  has out ' madbind +host2 +1 +1 +no +0x3d,0x3e '
  kill $fabric
  wait $fabric
  wait $client || code=$?
  same "the client's exit code" $code 1
  has server.err 'the simulated fabric .* has ended'
  exits 1 madbind run --attach "$name" -- true
  has err 'no fabric named'
}

case_a_thousand_clients_attach_and_a_stalled_one_holds_up_nobody() {
  on_fabric --fabric fat-tree:1000 --sm
  local host stalled
  for host in $(seq 1000); do MADBIND_NODE=host$host ibping -S & done
  eventually clients_are 1000
  stalled=$(madbind status --json | jq '.clients[] | select(.node == "host500").pid')
  kill -STOP "$stalled"
  ibping -t 1 -f -c 600 "$(lid_of host500)" >flood 2>&1 &
  for host in 2 499 501 1000; do has <(ibping -f -c 200 "$(lid_of host$host)") ' 200 received'; done
  same nodes "$(saquery -N | grep -c 'Channel Adapter')" 1000
  eventually grep -q ' 0 received' flood
  kill -KILL "$stalled"
  eventually clients_are 999
}

case_tshark_decodes_a_table_transfer() {
  exits 0 madbind run --sm --node host9 --capture table.pcap -- sh -c 'saquery -N; madbind echo fe80::200:0:100:3; true'
  count() { tshark -r table.pcap -Y "$1" 2>/dev/null | wc -l; }
  same "the malformed packets" "$(count '_ws.malformed || _ws.expert.severity == error || !infiniband.mad')" 0
  same "the segments" "$(tshark -r table.pcap -Y 'infiniband.mad.method == 0x92 && infiniband.rmpp.rmpptype == 1' \
    -T fields -e infiniband.rmpp.segmentnumber 2>/dev/null | sort -u | wc -l)" $(((48 * 112 + 199) / 200))
  (($(count 'infiniband.rmpp.rmpptype == 2') > 0)) || fail "the capture has no ACK"
  same "the packets with a GRH" "$(count 'infiniband.grh.dgid == fe80::200:0:100:3')" 1
}

case_a_seed_replays_an_embedded_run() {
  local name seed
  for name in 7-first 7-second 8-other; do
    seed=${name%-*}
    madbind run --embedded --loss 0.05 --seed "$seed" --capture $name.pcap -- ibnetdiscover -o 1 -t 20 >/dev/null 2>&1 || true
    tshark -r $name.pcap -T fields -e infiniband.mad.method -e infiniband.mad.attributeid -e infiniband.mad.attributemodifier >$name 2>/dev/null
  done
  (($(wc -l <7-first) > 500)) || fail "the capture is too short"
  cmp 7-first 7-second
  if cmp -s 7-first 8-other; then fail "another seed lost the same packets"; fi
}

case_a_capture_that_cannot_be_written_is_a_failure() {
  exits 1 madbind run --capture missing/file -- true
  has err 'cannot write the capture'
  exits 1 bash -c 'trap "" XFSZ; ulimit -f 200; madbind run --fabric fat-tree:72 --capture big.pcap -- ibnetdiscover >/dev/null'
  has err 'the capture is incomplete'
}

case_topologies_load_at_their_limits_and_are_refused_past_them() {
  ulimit -v $((2 << 20))
  local depth
  seq -f 'Hca 1 "h%.0f"' 200000 >nodes
  exits 0 timeout 60 madbind run --fabric nodes -- true
  echo 'Hca 1 "more"' >>nodes
  exits 1 timeout 60 madbind run --fabric nodes -- true
  has err 'nodes:200001: more than 200000 nodes'

  echo 'Hca 1 "h"' >level0
  for depth in $(seq 17); do echo "include \"level$((depth - 1))\"" >"level$depth"; done
  exits 0 madbind run --fabric level16 -- true
  exits 1 madbind run --fabric level17 -- true
  has err 'more than 16 deep'

  head -c $((256 << 20)) <(cat level0 && yes "# $(printf '%0100d' 0)") >bytes
  exits 0 timeout 60 madbind run --fabric bytes -- true
  echo >>bytes
  exits 1 timeout 60 madbind run --fabric bytes -- true
  has err topology_bytes
}

run_case "$1"
