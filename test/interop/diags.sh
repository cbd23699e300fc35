#!/bin/bash
# Debian's unmodified infiniband-diags on the drop-in libibumad. The fabric has 6 leaves of 6 hosts, and 6 spines.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibstat jq

case_the_local_port_and_the_topology() {
  on_fabric --sm --node host8
  local own leaf1 leaf2
  own=$(lid_of host8) leaf1=$(lid_of leaf1) leaf2=$(lid_of leaf2)
  exits 0 ibstat
  same ibstat "$(grep -E 'State|Rate|Base lid|SM lid|Port GUID' out | xargs)" \
    "State: Active Rate: 100 Base lid: $own SM lid: 1 Port GUID: 0x0200000001000011"
  same ibaddr "$(ibaddr)" "$(printf 'GID fe80::200:0:100:11 LID start 0x%x end 0x%x' "$own" "$own")"
  has <(ibaddr -G 0x0200000001000003) 'LID start 0x1 end 0x1$'
  exits 0 ibnetdiscover
  same ibnetdiscover "$(grep -c ^Ca out) $(grep -c ^Switch out) $(grep -c '^\[.*4xEDR$' out)" '36 12 144'
  same iblinkinfo "$(iblinkinfo | grep -c '4X *25.78125 Gbps Active/ *LinkUp')" 144
  exits 0 ibroute "$leaf2"
  has out "^$(printf 0x%04x "$own") 002 : .*'host8'"
  has out '^48 valid lids dumped'
  same dump_fts "$(dump_fts | grep -c '^48 valid lids dumped')" 12
  same ibtracert "$(ibtracert "$own" 1 | grep -oE '"[a-z]+' | xargs -d '\n')" '"host "leaf "spine "leaf "host "host'
  same "smpquery by LID" "$(smpquery nodedesc "$leaf1" | field 'Node Description')" leaf1
  same "smpquery by route" "$(smpquery -D nodedesc 0,1,9 | field 'Node Description')" spine3
  same "smpquery by both" "$(smpquery -c nodedesc "$leaf1" 0,3 | field 'Node Description')" host3
  has <(smpquery pkeys 1) '^ +0: 0xffff 0x0000'
  has <(smpquery sl2vl "$leaf1" 1) 'ports: in +0, out +1: \| 0\| 1\|'
  has <(sminfo) 'sm lid 1 sm guid 0x200000001000003, .* SMINFO_MASTER'
}

case_saquery_gets_whole_tables_and_ibping_its_replies() {
  on_fabric --sm --node host8
  same nodes "$(saquery -N | grep -c NodeRecord)" 48
  same links "$(saquery LR | grep -c LinkRecord)" 144
  same paths "$(saquery -p | grep -c PathRecord)" 2304
  madbind run --node host30 -- ibping -S &
  serving() { [[ $(madbind status) =~ ibping.*0x32 ]]; }
  eventually serving
  has <(ibping -f -c 100 "$(lid_of host30)") '^100 packets transmitted, 100 received'
}

link_is() { [[ $(ibportstate -D 0,1 7 query | grep -m 2 -E '^(Phys)?LinkState' | tr -d . | xargs) == "$1" ]]; }

case_ibportstate_disables_and_enables_a_port() {
  on_fabric --sm
  link_is 'LinkState:Active PhysLinkState:LinkUp'
  exits 0 ibportstate -D 0,1 7 disable
  link_is 'LinkState:Down PhysLinkState:Disabled'
  same "the links" "$(iblinkinfo | grep -c LinkUp)" 142
  exits 0 ibportstate -D 0,1 7 enable
  eventually link_is 'LinkState:Active PhysLinkState:LinkUp'
}

case_perfquery_and_ibqueryerrors_see_what_happened() {
  on_fabric --sm --sm-arg '-s 0'
  local leaf option
  leaf=$(lid_of leaf1)
  has <(ibqueryerrors) '48 nodes checked, 0 bad nodes'
  perfquery -R "$leaf" 3
  for _ in 1 2 3; do smpquery -D nodeinfo 0,1,3 >/dev/null; done
  same "the traffic" "$(perfquery "$leaf" 3 | grep -E 'Xmit(Pkts|Data)|RcvPkts' | tr -d . | xargs)" 'PortXmitData:216 PortXmitPkts:3 PortRcvPkts:3'
  (($(perfquery -x "$leaf" 3 | field PortXmitPkts) > 3)) || fail "the extended counters were reset too"
  for option in -X -S -D -E -T -c --oprcvcounters --flowctlcounters --vloppackets --vlopdata --vlxmitflowctlerrors --vlxmitcounters; do
    same "the port of perfquery $option" "$(perfquery $option "$leaf" 3 | field PortSelect)" 3
  done
  madbind fault counter leaf2 7 symbol_errors 500
  madbind fault corruption 1 --node leaf1 --port 3
  exits 255 smpquery -t 10 -D nodedesc 0,1,3
  madbind fault heal
  exits 1 ibqueryerrors -k
  has out 'port 7: \[SymbolErrorCounter == 500 '
  has out 'Errors for "host3"'
  has out '\[PortRcvErrors == [1-9] '
  has <(ibqueryerrors) '48 nodes checked, 0 bad nodes'
}

case_every_rate_is_seen_as_it_was_given() {
  local rate
  for rate in 1xSDR 8xDDR 12xQDR 4xFDR10 4xFDR 4xEDR 2xHDR 4xNDR; do
    exits 0 run --fabric "fat-tree:2,radix=4,rate=$rate" -- ibnetdiscover
    same "the link ends at $rate" "$(grep -c " $rate\$" out)" 8
  done
  has <(run --fabric fat-tree:2,rate=4xFDR10 -- ibstat) 'Rate: 40 \(FDR10\)'
  has <(run --fabric fat-tree:2,rate=4xXDR -- ibstat) 'Rate: 800$'
}

run_case "$1"
