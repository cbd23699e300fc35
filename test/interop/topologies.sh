#!/bin/bash
# Topology files of the kind that real fabrics give. Each case runs on files of the project's own, and also on dumps of
# real fabrics if MADBIND_TEST_TOPOLOGIES names a folder with them: see docs/contributing.md.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq ibnetdiscover saquery
own=$source_dir/test/interop/topologies
real=${MADBIND_TEST_TOPOLOGIES:-}

# table_survives_loss FILE NODE RECORDS
table_survives_loss() {
  exits 0 madbind run --fabric "$1" --sm --sm-log sm.log --node "$2" --loss 0.02 -- madbind sa nodes --json
  same records "$(jq length out)" "$3"
  diff <(jq -r '.[] | .node_guid[2:] + " " + .description' out | sort) \
    <(sed -nE 's/^(Switch|Ca)[^"]*"[SH]-([0-9a-f]+)"[^"]*"(.*)".*/\2 \3/p' "$1" | sort)
  has err '^madbind: dropped [1-9][0-9]* of'
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_opensm_brings_up_a_large_dump_whose_table_survives_loss() {
  madbind run --fabric dragonfly+:10,leaves=10 -- ibnetdiscover >large.topo
  table_survives_loss large.topo host1000 1200
  [[ -z $real ]] || table_survives_loss "$real/ufm-selene-compute.topo" 0x1c34da0300608820 5007
}

# comes_up FILE SWITCHES ADAPTERS
comes_up() {
  exits 0 madbind run --fabric "$1" --sm --sm-log sm.log -- sh -c 'madbind wait --timeout 0 && madbind sa nodes --json && madbind status --json >status'
  same "the violations on $1" "$(jq -c .violations status)" '[]'
  same "the nodes of $1" "$(jq -r 'unique_by(.node_guid) | group_by(.type) | map(length) | join(" ")' out)" "$3 $2"
  lacks sm.log 'ERR '
}

# With -v, as such reports are often saved: the lines of the walk come first.
ports_report() { madbind run --fabric "$own/mixed.topo" -- ibnetdiscover -v -p >mixed.ports; }

case_each_smaller_dump_loads_with_no_option_and_comes_up() {
  comes_up "$own/mixed.topo" 3 6
  ports_report
  comes_up mixed.ports 3 7
  [[ -n $real ]] || return 0
  comes_up "$real/ufm-small.topo" 2 13
  comes_up "$real/topograph-example.topo" 40 582
  comes_up "$real/loginoff.topo" 8 144
  comes_up "$real/ibtopotool-1.topo" 2 4
  comes_up "$real/ibtopotool-3.topo" 2 6
  comes_up "$real/hwloc-plafrim.ports" 9 125
}

case_saquery_gets_a_record_for_each_end_port() {
  local file
  for file in "$own/mixed.topo" ${real:+"$real/loginoff.topo"}; do
    exits 0 madbind run --fabric "$file" --sm -- saquery -N
    same "the records" "$(grep -c NodeRecord out)" "$(grep -cE '^(Switch|\[[0-9]+\]\()' "$file")"
  done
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
  local file
  for file in "$own"/*.topo ${real:+"$real"/*.topo}; do
    exits 0 madbind run --fabric "$file" -- sh -c 'madbind discover >ours && ibnetdiscover'
    diff <(summary "$file") <(summary out)
    diff <(records <out) <(records <ours)
    diff ours <(madbind run --fabric ours -- madbind discover)
    same "the lines understood in $file" "$(summary out | wc -l)" "$(grep -cE '^(Switch|Ca|Rt|\[[0-9]+\])' "$file")"
  done
  ports_report
  for file in mixed.ports ${real:+"$real/hwloc-plafrim.ports"}; do
    exits 0 madbind run --fabric "$file" -- ibnetdiscover -p
    diff <(ports_summary "$file") <(ports_summary out)
    madbind run --fabric "$file" -- madbind discover --diff "$file"
    same "the link ends" "$(ports_summary out | wc -l)" "$(grep -cE ' - (CA|SW) ' "$file")"
  done
}

run_case "$1"
