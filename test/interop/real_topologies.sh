#!/bin/bash
# Dumps of real fabrics, which are not part of this repository: see docs/contributing.md.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq
[[ -d ${MADBIND_TEST_TOPOLOGIES:-} ]] || skip "MADBIND_TEST_TOPOLOGIES names no folder"

case_opensm_brings_up_5007_nodes_whose_table_survives_loss() {
  local file=$MADBIND_TEST_TOPOLOGIES/ufm-selene-compute.topo
  exits 0 madbind run --fabric "$file" --sm --sm-log sm.log --node 0x1c34da0300608820 --loss 0.02 -- madbind sa nodes --json
  same records "$(jq length out)" 5007
  diff <(jq -r '.[] | .node_guid[2:] + " " + .description' out | sort) \
    <(sed -nE 's/^(Switch|Ca)[^"]*"[SH]-([0-9a-f]+)"[^"]*"(.*)".*/\2 \3/p' "$file" | sort)
  has err '^madbind: dropped [1-9][0-9]+ of'
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_each_smaller_dump_loads_with_no_option_and_comes_up() {
  local file switches adapters
  while read -r file switches adapters; do
    exits 0 madbind run --fabric "$MADBIND_TEST_TOPOLOGIES/$file" --sm --sm-log sm.log -- madbind sa nodes --json </dev/null
    same "the nodes of $file" "$(jq -r 'unique_by(.node_guid) | group_by(.type) | map(length) | join(" ")' out)" "$adapters $switches"
    lacks sm.log 'ERR '
  done <<'FILES'
ufm-small.topo 2 13
topograph-example.topo 40 582
loginoff.topo 8 144
ibtopotool-1.topo 2 4
ibtopotool-3.topo 2 6
hwloc-plafrim.ports 9 125
FILES
}

case_saquery_gets_a_record_for_each_end_port() {
  needs saquery
  local file=$MADBIND_TEST_TOPOLOGIES/loginoff.topo
  exits 0 madbind run --fabric "$file" --sm -- saquery -N
  same "the records" "$(grep -c NodeRecord out)" "$(grep -cE '^(Switch|\[[0-9]+\]\()' "$file")"
}

# A line for each node and each end of a link, with its GUIDs, description and rate.
summary() {
  tr -d '\r' <"$1" | sed -nE 's/^(Switch|Ca|Rt)\s*([0-9]+) "([^"]+)"\s*# "(.*)".*/N \1 \2 \3 \4/p
    s/^(\[[0-9]+\])(\([0-9a-f]+\))?\s*"([^"]+)"(\[[0-9]+\])(\([0-9a-f]+\))?.* ([0-9]+x[A-Z0-9]+).*/P \1 \2 \3 \4 \5 \6/p' |
    awk '/^N/ { node = $4; print; next } { print node, $0 }' | sort
}

# The same for the links of a ports report.
ports_summary() { awk '/^(CA|SW) .* - (CA|SW) / { $2 = ""; $9 = ""; print }' "$1" | sort; }

case_ibnetdiscover_and_discover_find_what_each_dump_says() {
  needs ibnetdiscover
  local file
  for file in "$MADBIND_TEST_TOPOLOGIES"/*.topo; do
    exits 0 madbind run --fabric "$file" -- sh -c 'madbind discover >ours && ibnetdiscover'
    diff <(summary "$file") <(summary out)
    diff <(records <out) <(records <ours)
    diff ours <(madbind run --fabric ours -- madbind discover)
    same "the lines understood in $file" "$(summary out | wc -l)" "$(grep -cE '^(Switch|Ca|Rt|\[[0-9]+\])' "$file")"
  done
  file=$MADBIND_TEST_TOPOLOGIES/hwloc-plafrim.ports
  exits 0 madbind run --fabric "$file" -- ibnetdiscover -p
  diff <(ports_summary "$file") <(ports_summary out)
  madbind run --fabric "$file" -- madbind discover --diff "$file"
  same "the link ends" "$(ports_summary out | wc -l)" "$(grep -cE ' - (CA|SW) ' "$file")"
}

run_case "$1"
