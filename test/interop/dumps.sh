#!/bin/bash
# The files that opensm, the diags, ibdiagnet and spreadsheets leave behind.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm dump_fts ibroute ibnetdiscover jq
small=fat-tree:4,radix=4
samples=$source_dir/test/fuzz/inputs
database=$samples/db_csv/one_switch

# of_routes AUDIT-OPTION...: the findings about routes, in a form that does not depend on the order of the nodes.
of_routes() {
  { madbind audit --json "$@" || true; } | jq -c '[.findings[] | select(.kind | test("unreachable|loop|unread"))
    | [.kind, ([.node_guids, .ports] | transpose | sort), .lids, .routes, .host_pairs]] | sort'
}

dump_with_diags() {
  ibnetdiscover >topo
  dump_fts >fts
}

case_dumps_of_the_diags_give_the_findings_of_a_walk() {
  on_fabric --fabric fat-tree:16,radix=4,levels=3 --sm --sm-arg '-l 1 -s 0'
  local walked lid
  madbind fault route leaf1 "$(lid_of host9)" 255
  madbind fault route leaf2 $(($(lid_of host12) + 1)) 1
  madbind fault route leaf3 "$(lid_of host16)" 3
  madbind fault route "$(madbind trace host5 host16 --json | jq -r '.[1].description')" "$(lid_of host16)" 1
  walked=$(of_routes)
  same "the kinds" "$(jq -c 'map(.[0])' <<<"$walked")" '["routing_loop","unreachable","unreachable"]'
  dump_with_diags
  same "from dump_fts" "$(of_routes --saved topo --tables fts)" "$walked"
  mkdir each
  for lid in $(madbind sa nodes --type switch --json | jq '.[].lid'); do ibroute -a "$lid" >"each/$lid"; done
  same "from ibroute" "$(of_routes --saved topo --tables each)" "$walked"
  export -f of_routes
  same "replayed" "$(run --fabric topo --tables fts -- bash -c of_routes)" "$walked"
}

case_dumps_of_opensm_give_the_findings_of_a_walk() {
  on_fabric --fabric torus:5x5 --sm --sm-arg "-l 1 -D 0x43 --dump_files_dir $PWD"
  local tables
  eventually test -e opensm.mcfdbs
  madbind trace host1 host13 --json >walked
  for tables in opensm-lfts.dump opensm.fdbs .; do
    same "from $tables" "$(of_routes --saved opensm-subnet.lst --tables $tables | jq -c 'map(.[0])')" "$(of_routes | jq -c 'map(.[0])')"
    madbind trace host1 host13 --json --saved opensm-subnet.lst --tables $tables | cmp - walked
  done
  has <(of_routes) credit_loop
  exits 0 madbind discover --diff opensm-subnet.lst
  exits 0 madbind audit --saved opensm-subnet.lst --json
  holds 'any(.not_checked[]; . == "routes")' <out || fail "a file with no tables passes for one with sound ones"
  exits 1 madbind trace host1 host13 --saved opensm-subnet.lst
  has err 'give them with --tables'
}

case_routes_that_opensm_leaves_out_are_the_same_in_its_dumps() {
  # With leaves as the roots, no route may lead from one of them to the other.
  printf '0x0200000002000001\n0x0200000002000002\n' >roots
  export -f of_routes
  run --fabric fat-tree:16,radix=4,levels=3 -- bash -c "opensm -o -l 1 -R updn -a roots -D 0x43 --dump_files_dir . -f log >/dev/null; of_routes >walked"
  holds 'any(.[0] == "unreachable" and .[4] > 0)' <walked || fail "no hosts are cut off: $(<walked)"
  local tables
  for tables in opensm-lfts.dump opensm.fdbs; do
    same "from $tables" "$(of_routes --saved opensm-subnet.lst --tables $tables)" "$(<walked)"
  done
}

case_a_damaged_table_is_unread_and_no_route_is_blamed() {
  on_fabric --fabric "$small" --sm
  dump_with_diags
  exits 0 madbind audit --saved topo --tables fts
  # damaged SED-SCRIPT PATTERN
  damaged() {
    sed -E "$1" fts >bad
    exits 1 madbind audit --saved topo --tables bad
    has out "^unread: the routes of .*$2"
    lacks out '^unreachable'
  }
  damaged 6d 'bad:[0-9]+: the table has 7 entries, and should have 8'
  damaged '6s/ 00.*//' 'bad:6: expected a port'
  damaged '6{h;d};7G' 'bad:7: LID .* comes after'
  damaged 20q 'bad:20: .*cut short'
  damaged '1,/lids dumped/d' 'no table was given'
  sed '6s/^\(0x....\) .../\1 002/' fts >later
  exits 1 madbind audit --saved topo --tables fts --tables later
  has err 'differs from that at fts:1; give the files of one time'
  ibroute 2 1 5 >part
  exits 1 madbind audit --saved topo --tables part
  has out 'part:1: the table is only a part'
  exits 0 madbind audit --saved topo --tables part --tables fts
  # OpenSM's own dumps do not count their entries.
  sed -E 's/valid lids/lids/' fts >uncounted && mv uncounted fts
  damaged '6s/^0x/x/' 'bad:6: this line is no entry'
  printf 'dump_ucast_routes: Switch 0x0200000002000001\n0x0001 : 001 : 01 : yes\n' >fts
  damaged '' 'bad:2: .*cut short'
  exits 1 madbind audit --saved topo --tables topo
  has err 'topo:1: no forwarding tables found'
  exits 1 madbind audit --saved fts
  has err 'give it with --tables instead'
  exits 2 madbind audit --tables fts
}

case_a_link_far_slower_than_its_like_is_found_in_a_dump_and_on_its_copy() {
  run --up -- sh -c 'madbind fault degrade leaf1 7 1xEDR; ibnetdiscover' >topo
  exits 1 madbind audit --saved topo
  has out '^slow_link: .*"leaf1" .*1xEDR, and its like would run at 4xEDR'
  exits 1 run --fabric topo --sm -- madbind audit
  has out '^slow_link: .*"leaf1" .*1xEDR'
}

case_ibdiagnets_database_gives_states_rates_partitions_and_sms() {
  exits 0 madbind audit --saved "$database"
  has err 'no findings in 4 nodes and 3 links; not checked: routes, '
  # finds SED-SCRIPT PATTERN
  finds() {
    sed -E "$1" "$database" >edited
    exits 1 madbind audit --saved edited
    cat out err >>said
    has <(cat out err) "$2"
  }
  finds '/^0x0200dd0000000020,0x/s/,0,4,2,/,0,4,1,/' '^slow_link: .*"bee, "spare" mlx5_0".* runs at 1xHDR'
  finds '/^0x0200dd0000000020,0x/s/,0,4,2,/,0,2,2,/' '^inactive_link: '
  finds 's/ffee,3,14/ffee,2,14/' '^no_master: .*"ant mlx5_0".* is on standby'
  finds '/^0x0200dd0000000020,1,0,0,/d' '^misconfigured: .*no partition allows a query to the SA'
  finds '/^END_PKEY/d' 'edited:[0-9]+: .*cut short'
  finds 's/^(0x0200dd0000000010,0x0200dd0000000010),1,/\1,/' 'edited:17: this row of PORTS has 19 cells'
  finds 's/,MKey, GIDPrfx,MSMLID,LID/,LID, GIDPrfx,MSMLID,MKey/' 'edited:13: the cell of LID is not a number'
  finds 's/^(0x0200dd0000000020,0x.*,1),2,0,0,4/\1,N\/A,0,0,4/' '^unread: .*does not have its LID'
  lacks out unreachable
  sed -E 's/ffee,3,14/ffee,N\/A,14/; s/0x7fff,0$/N\/A,N\/A/; s/0xfe80000000000000,1,2,/N\/A,-1,2,/' "$database" >edited
  exits 0 madbind audit --saved edited
  has err 'not checked: port_settings, routes, multicast_routes, partitions, virtual_lanes, subnet_manager'
  madbind save --saved "$database" saved
  exits 0 run --fabric "$database" -- smpquery -D pkeys 0,1,2
  has out '0x7fff 0x8005'
  has err 'no forwarding tables'
  # A support bundle may have several files in one.
  printf 'sa_key 0x5ec2e7c0ffee\n0x0200dd0000000010 0x5ec2e7c0ffee\n' >keys
  madbind discover --saved "$database" >topo
  madbind audit --saved <(cat keys topo) 2>>said
  madbind audit --saved <(cat keys "$samples/subnet_list/ibdiagnet") 2>>said
  madbind audit --saved topo --tables <(echo 'dump_ucast_routes: Switch 0x0200dd0000000900' && cat "$database") >>said 2>&1 || true
  has said 'skipped.*"sa_key \.\.\."'
  cat saved >>said
  lacks said "5ec2e7c0ffee|$((0x5ec2e7c0ffee))"
}

case_ibdiagnets_other_files_have_the_same_cables() {
  exits 0 madbind discover --saved "$database" --diff "$samples/subnet_list/ibdiagnet"
  same "a name with braces" "$(madbind discover --saved "$samples/subnet_list/ibdiagnet" --json | jq -c '[.links[].rate, (.nodes[].description | select(test("bee")))]')" \
    '["4xHDR","4xHDR","bee {spare} mlx5_0"]'
  # Its topology has a label after each port's number.
  madbind discover --saved "$database" >plain
  sed -E 's/^\[([0-9]+)\]\t/[\1](1\/\1\/1)\t/; s/^\[1\]\(0?2/[1](B12D0F0\/0\/0\/1)(2/' plain >labelled
  has labelled '^\[41\]\(1/41/1\)'
  has labelled '^\[1\]\(B12'
  exits 0 madbind discover --saved labelled
  same "the warnings" "$(<err)" ''
  cmp out plain
}

# changes PLAN: each change, and the exit code.
changes() {
  madbind discover --saved "${fabric:-$database}" --diff "$1" --json >out 2>err && code=0 || code=$?
  echo "$(jq -r 'map(.change) | sort | join(" ")' out) $code"
}

case_a_plan_may_be_a_table_of_cables() {
  local fabric=named separator rate code
  madbind discover --saved "$database" | sed 's/bee, "spare"/bee/' >named
  same "an NDT file" "$(changes "$samples/cable_plan/ndt")" ' 0'
  for separator in ',' ';' $'\t' '|'; do
    printf 'Row 4,,,\n\nFrom,From port,To,To port\nELM,1,ant,1\n"bee mlx5_0",1,elm,2.0\n' | tr , "$separator" >sheet
    same "a sheet with '$separator'" "$(changes sheet)" ' 0'
  done
  printf 'elm,2,ant mlx5_0,1\nelm,1,bee mlx5_0,1\nelm,3,cat mlx5_0,1\n' >swapped
  same "a wrong plan" "$(changes swapped)" 'missing moved moved 1'
  holds 'map(select(.change == "missing") | .expected_to_guid) == [null]' <out || fail "a GUID has been invented: $(<out)"
  for rate in 4xNDR '4x NDR' ndr 400G '400 Gb/s' NDR400 HDR NDR200 200G 4xNRD; do
    printf 'No.,Switch,Port,Host,Port,Cable speed,Rate\n#1,elm,1,ant,1,,%s\n#2,elm,2,bee,1,XDR,\n' "$rate" >rated
    changes rated
  done >verdicts
  same "the rates" "$(uniq -c verdicts | xargs)" '6 degraded 1 4 0'
  has err 'rated:2: "4xNRD" is no rate'
  sed -i 's/bee mlx5_0/MT4123 ConnectX6   Mellanox Technologies/' named
  same "a host that has not booted" "$(changes "$samples/cable_plan/ndt")" 'unidentified 0'
  printf 'elm,1,ant,1\nelm;2;bee;1\n' >mixed
  exits 1 madbind discover --saved named --diff mixed
  has err 'mixed:2: .*another separator'
  printf 'elm,1/2/1,bee,1\nelm,1,ant,1\n' >cages
  exits 1 madbind discover --saved named --diff cages
  has err "cages:1: .*cage's label"
  printf 'elm,1,ant,1\nelm,1,bee,1\n' >twice
  exits 1 madbind discover --saved named --diff twice
  has err 'twice:2: '
}

case_a_plan_of_the_hosts_alone_misses_a_dead_leaf() {
  printf 'leaf1,1,host1,1\nleaf2,1,host3,1\n' >hosts
  on_fabric --fabric "$small"
  exits 0 madbind discover --diff hosts
  madbind fault unlink leaf2
  exits 1 madbind discover --diff hosts
  has out '^missing .*host3'
}

case_a_namesake_that_is_replaced_is_shown_with_both_guids() {
  run --fabric "$small" -- madbind discover | sed -E 's/"host[23]"/"node mlx5_0"/' >plan
  exits 1 run --fabric plan -- sh -c 'madbind fault guid 0x0200000001000004 0x0200000001000990 && madbind discover --diff plan'
  has out '^replaced .*0x0200000001000004.*0x0200000001000990'
}

run_case "$1"
