#!/bin/bash
# madbind routes and compare, beside a count from dump_fts and beside ibdmchk, and on changes that are good and bad.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm dump_fts ibnetdiscover ibdmchk dot jq python3

used_links() { jq -r '.links[] | select(.pairs > 0) | "\(.from_description) \(.from_port) \(.pairs) \(.routes)"' "$1" | sort; }
count() { "$source_dir/test/interop/count_pairs" ports fts "$@" | sort; }

# routed FABRIC OPENSM-OPTIONS [COMMAND]: leaves the stock tools' dumps, and madbind's loads for all hosts and for a job.
routed() {
  rm -f guid2lid
  run --fabric "$1" -- bash -ec "${3:-true}; opensm -o -D 0x43 --dump_files_dir . -f log $2 >/dev/null
    ibnetdiscover -p >ports; dump_fts >fts; madbind routes --json >all; madbind routes --json --hosts 'host[2-4,9],host12' >job"
}

agrees_with_the_count() {
  routed "$@"
  count >counted
  (($(wc -l <counted) > 24)) || fail "too little was counted on $1"
  diff <(used_links all) <(cut -d ' ' -f 1-4 counted) || fail "the loads differ on $*"
  diff <(used_links job) <(count host{2,3,4,9,12} | cut -d ' ' -f 1-4) || fail "a job's loads differ on $*"
  grep -vE "^host|^($(sed -nE "s/^SW +[0-9]+ +([0-9]+) .* - CA .*\( '(.*)' - .*/\2 \1/p" ports | paste -sd '|')) " counted >trunks
  same "the busiest link on $*" "$(jq .busiest_link_pairs all)" "$(cut -d ' ' -f 3 trunks | sort -n | tail -n 1)"
  same "the idle links on $*" "$(jq .idle_links all)" $(($(grep -c '^SW.* - SW' ports) - $(wc -l <trunks)))
  madbind routes --saved ports --tables fts --json >dumped 2>/dev/null
  diff <(used_links all) <(used_links dumped) || fail "the dumps give other loads than a walk on $*"
}

case_the_loads_agree_with_a_count_from_dump_fts() {
  local lmc
  echo 0x0200000002000001 >roots
  for lmc in 0 2; do
    agrees_with_the_count fat-tree:30 "-l $lmc"
    agrees_with_the_count fat-tree:36 "-l $lmc -R updn" 'madbind fault unlink leaf2 8; madbind fault unlink spine5'
    agrees_with_the_count fat-tree:54,radix=6,levels=3 "-l $lmc"
    agrees_with_the_count torus:4x3,hosts=2 "-l $lmc"
    agrees_with_the_count torus:5x4 "-l $lmc -R updn -a roots"
  done
  holds 'any(.links[]; .joins_switches and .routes > .pairs)' <all || fail "no pair has two routes on one link"
  agrees_with_the_count fat-tree:54,radix=6,levels=3 '-R ftree'
  agrees_with_the_count torus:2x3x3 '-R dfsssp'
}

# histogram TITLE: its rows in ibdmchk's report.
histogram() { sed -n "/$1/,/^----*\$/p" theirs | grep -E '^ +[0-9]+ +[0-9]+$' | xargs; }

# Debian's ibdmchk gives up on a fabric with an LMC. It counts the LIDs on each link, and not the pairs.
case_the_hops_and_loads_agree_with_ibdmchk() {
  local fabric
  echo 0x0200000002000001 >roots
  for fabric in 'torus:5x4 -R updn -a roots' 'torus:4x3,hosts=2 -R minhop' 'fat-tree:54,radix=6,levels=3 -R ftree' 'fat-tree:42,radix=14 -R sssp'; do
    routed "${fabric%% *}" "${fabric#* }" 'madbind fault unlink leaf2 9 2>/dev/null || true'
    (ulimit -c 0; ibdmchk -s opensm-subnet.lst -f opensm.fdbs -m opensm.mcfdbs >theirs 2>&1 || true) 2>/dev/null
    has theirs "Scanned:$(jq .pairs all) CA to CA paths"
    same "the hops on $fabric" "$(jq -r '.hops[] | .hops, .routes' all | xargs)" "$(histogram 'LFT ROUTE HOP HISTOGRAM')"
    same "the links in use on $fabric" "$(jq '[.links[] | select(.joins_switches and .pairs > 0)] | length' all)" \
      "$(histogram 'NUM DLIDS HISTOGRAM' | xargs -n 2 | awk '$1 > 0 { sum += $2 } END { print sum }')"
  done
  # On that last tree, all 7 hosts of a leaf send to each LID that an uplink has.
  same "the LIDs on each uplink" "$(jq -r '.links[] | select(.joins_switches and (.from_description | test("leaf")))
    | "S\(.from_guid[2:])/U1/P\(.from_port) \(.pairs / 7)"' all | sort)" \
    "$(count | awk '$1 ~ /^leaf/ && $2 > 7 { printf "S020000000200000%s/U1/P%s %s\n", substr($1, 5), $2, $5 }' | sort)"
  same "the count's LIDs on each link" "$(count | awk '$1 ~ /^spine/ || ($1 ~ /^leaf/ && $2 > 7) { print $5 }' | sort -n | uniq -c | awk '{ print $2, $1 }' | xargs)" \
    "$(histogram 'NUM DLIDS HISTOGRAM' | sed -E 's/^0 [0-9]+ //')"
}

# rehearse NAME [RUN-OPTION...] -- COMMAND: saves a copy of today.fabric under opensm, after the command.
rehearse() {
  run --fabric today.fabric --sm "${@:2:$#-3}" -- bash -ec "${*: -1}; madbind wait; madbind save $1.fabric"
}

kinds() { jq -r '[.changes[].kind] | unique | join(" ")' out; }

case_idle_spines_are_told_from_a_good_engine_and_from_a_change_that_never_applied() {
  run --sm -- madbind save today.fabric
  printf '0x020000000200000%s\n' 7 8 9 a b c >all-roots
  head -n 1 all-roots >one-root
  rehearse good --sm-arg "-R updn -a $PWD/all-roots" -- true
  rehearse bad --sm-arg "-R updn -a $PWD/one-root" -- true
  rehearse same -- true
  exits 0 madbind audit --saved bad.fabric

  exits 0 madbind routes --saved good.fabric
  has out '^busiest: 30 pairs, 1.00 times its even share'
  has out '^idle: 0 of the 72 directions between switches$'
  exits 0 madbind routes --saved bad.fabric
  has out '^busiest: 180 pairs, 6.00 times its even share'
  has out '^idle: 60 of the 72 directions between switches; nothing goes through spine\[2-6\]$'

  exits 0 madbind compare today.fabric good.fabric
  has out "^(as before|no change): .*the busiest link's load"
  exits 0 madbind compare today.fabric bad.fabric
  has <(head -n 1 out) '^load_worse: the busiest link has 6.00 times the load: 180 pairs in place of 30, on leaf1\[7\] - spine1\[1\]$'
  has out '^routes: 900 of 1260 pairs take another route'
  exits 0 madbind compare bad.fabric today.fabric --json
  same "the way back" "$(jq -c '[.before[], .after[], .moved_pairs]' out) $(kinds)" '[180,60,30,0,900] load_better routes'
  exits 0 madbind compare today.fabric same.fabric
  same "no change" "$(<out)" "no change: cables, LIDs, partitions, routes, the busiest link's load, findings"
}

case_four_times_the_load_on_one_link_is_told_from_a_drained_spine() {
  run --sm -- madbind save today.fabric
  local host
  # shellcheck disable=SC2016 # For the inner shell.
  run --fabric today.fabric -- bash -ec 'for host in {7..26}; do
      madbind fault route leaf1 "$(madbind run --node "host$host" -- madbind ports --json | jq ".[0].lid")" 7; done
    madbind fault route leaf1 "$(madbind run --node host31 -- madbind ports --json | jq ".[0].lid")" 8; madbind save bad.fabric'
  exits 0 madbind audit --saved bad.fabric
  exits 0 madbind routes --saved bad.fabric
  has out '^leaf1\[7\] +spine1\[1\] +4xEDR +120 +30.0$'
  has out '^busiest: 120 pairs, 4.00 times its even share$'
  exits 0 madbind compare today.fabric bad.fabric
  has <(head -n 1 out) '^load_worse: the busiest link has 4.00 times the load: 120 pairs in place of 30, on leaf1\[7\] - spine1\[1\]$'

  rehearse drained --sm-arg '-R dfsssp' -- 'madbind fault unlink spine1'
  exits 0 madbind compare today.fabric drained.fabric --json
  same "the changes" "$(kinds)" 'cables load_worse routes switches_gone'
  holds '.lost_pairs == 0 and .after.busiest_link_pairs <= 60 and .after.idle_links == 0' <out || fail "a drain is bad: $(<out)"
  for host in 'switches_gone: 1 switch gone: spine1' 'cables: 6 cables gone: leaf1\[7\] - spine1\[1\], .* and 4 more'; do
    has <(jq -r '.changes[] | "\(.kind): \(.text)"' out) "^$host\$"
  done
}

case_compare_fails_on_lost_contact_and_on_new_findings_alone() {
  on_fabric --sm --sm-arg '-s 0'
  madbind save today.fabric
  exits 0 madbind compare today.fabric
  madbind fault degrade leaf1 7 1xEDR
  madbind wait
  madbind save slow.fabric
  exits 1 madbind compare today.fabric slow.fabric
  has <(head -n 1 out) '^new_finding: slow_link: .*"leaf1"'
  has out '^load_worse: the busiest link has 4.00 times the load: 30 pairs at 1xEDR in place of 30 at 4xEDR'
  has out '^cables: 1 cable slower: leaf1\[7\] - spine1\[1\] from 4xEDR to 1xEDR$'
  exits 0 madbind compare slow.fabric today.fabric
  has out '^cables: 1 cable faster: '
  has out '^finding_gone: slow_link'
  madbind fault unlink host36 1
  madbind wait
  exits 0 madbind compare slow.fabric
  has <(head -n 1 out) '^hosts_gone: 1 host gone: host36$'
  lacks out '^load_'
  madbind fault route leaf2 "$(lid_of host30)" 255
  exits 1 madbind compare slow.fabric
  has <(head -n 1 out) '^contact_lost: 12 pairs can no longer talk, such as host30 with host\[7-12\]: a route fails$'
  exits 1 madbind routes
  has err '6 of the pairs have no known route'
}

case_compare_claims_nothing_about_what_a_file_does_not_show() {
  on_fabric --sm --sm-arg '-s 0 -l 1'
  madbind fault route leaf2 $(($(lid_of host30) + 1)) 255
  exits 1 madbind routes
  has err '6 of the routes fail, though their pairs have others'
  madbind save hole.fabric
  madbind discover >hole.topo
  exits 0 madbind compare hole.fabric hole.topo
  same "with no tables" "$(<out)" 'no change: cables, LIDs, findings'
  exits 1 madbind compare hole.topo hole.fabric
  has out '^new_finding: unreachable: .*the earlier file may not show this'
  exits 0 madbind compare fat-tree:36 hole.topo
  same "with no LIDs" "$(<out)" 'no change: cables, findings'
  madbind fault silence leaf3
  exits 1 madbind save silent.fabric --retries 2
  exits 1 madbind compare silent.fabric silent.fabric
  has out '^no change: .*as far as they could be read$'
  has err 'AFTER lacks the node beyond'
  exits 1 madbind compare hole.fabric silent.fabric
  has out '^hosts_gone: 6 hosts gone or not answering: host\[13-18\]$'
  lacks out load_better
}

case_compare_takes_dumps_and_knows_a_fabric_with_other_lids() {
  routed fat-tree:36 ''
  mkdir old && mv ports fts old
  routed fat-tree:36 '-l 1'
  exits 0 madbind compare old/ports opensm-subnet.lst --tables-before old/fts --tables-after opensm-lfts.dump
  has out '^lids: 48 ports with other LIDs, such as host[0-9]+: [0-9]+-[0-9]+ in place of [0-9]+$'
  lacks out '^(cables|nodes_added|hosts_gone|contact|new_finding)'
  has err 'not checked: .*partitions.*adaptive_routing'
  has err 'these are the static routes'
  exits 0 madbind compare old/ports ports --json
  holds '.moved_pairs == null and .before.idle_links == null and any(.not_checked[]; . == "routes")' <out || fail "$(<out)"
}

# Two groups of four servers, each with two rails. gpu03 has its cables the wrong way round.
gpu_servers() {
  local leaf server rail
  for leaf in 1 2 3 4; do
    echo "spine,$leaf,leaf$leaf,8"
    for server in 1 2 3 4; do
      rail=$(((leaf - 1) % 2))
      ((leaf > 2 || server != 3)) || rail=$((1 - rail))
      echo "leaf$leaf,$server,gpu0$((leaf > 2 ? server + 4 : server)) mlx5_$rail,1"
    done
  done
}

case_a_job_is_named_by_its_servers_and_shown_its_bad_links() {
  [[ -e servers ]] || gpu_servers >servers
  on_fabric --fabric servers --sm
  local list
  printf '# A job\r\ngpu01 slots=8\r\nGPU02.example.org:8\r\n\r\ngpu05 8 all.q@gpu05 UNDEFINED\r\ngpu06.lan mlx5_0\r\ngpu06:mlx5_1\r\n' >hostfile
  for list in 'gpu[01-02,05-06]' gpu01,gpu02,gpu05,gpu06 'gpu0[1,5] gpu0[2,6]' 'gpu[01-02,05-06] mlx5_[0-1]' hostfile; do
    exits 0 madbind routes --hosts "$list"
    has out '^8 hosts, 56 pairs$'
    lacks out '^(wrong rail|slow|errors)'
  done
  exits 0 madbind routes --hosts 'gpu03 mlx5_0,gpu04'
  has out '^3 hosts'
  same "the strays" "$(grep rail out)" 'wrong rail: gpu03 mlx5_0 is on leaf2[3], where the other servers have mlx5_1'

  madbind fault degrade leaf3 8 1xSDR
  madbind wait
  madbind counters --reset >/dev/null
  madbind fault counter 'gpu05 mlx5_0' 1 symbol_errors 9
  madbind fault counter leaf4 4 rcv_errors 3
  madbind fault counter leaf1 1 xmit_wait 1000
  exits 0 madbind routes --hosts gpu01,gpu05
  same "the bad links" "$(grep -E '^(slow|errors)' out)" 'slow: spine[3] - leaf3[8] runs at 1xSDR, not 4xSDR
errors: gpu05 mlx5_0[1], cabled to leaf3[1], has symbol_errors=9'
  exits 0 madbind routes --hosts gpu01,gpu02
  lacks out '^(slow|errors)'
  exits 1 madbind trace gpu01 gpu05
  has err '"gpu01" stands for 2 ports; .* such as "gpu01 mlx5_0"'
  exits 0 madbind trace GPU01:mlx5_0 'gpu05 mlx5_0'
  has out ' leaf3 .* in: slow; out: errors$'
  has out '^errors: gpu05 mlx5_0\[1\]'
  exits 0 madbind trace 'gpu01 mlx5_0' 'gpu05 mlx5_0' --json
  same "the marks" "$(jq -c 'map([.slow_ports, .ports_with_errors])' out)" '[[[],[]],[[3],[]],[[8],[1]]]'
  madbind fault route leaf3 "$(lid_of 'gpu01 mlx5_0')" 255
  madbind fault route leaf2 "$(lid_of 'gpu01 mlx5_0')" 255
  exits 1 madbind routes --hosts gpu05,gpu06
  has err 'not checked: errors at .*no route leads back'
}

case_real_fabrics_have_their_stray_adapters_and_no_others() {
  [[ -d ${MADBIND_TEST_TOPOLOGIES:-} ]] || skip "MADBIND_TEST_TOPOLOGIES names no folder"
  exits 1 madbind routes --saved "$MADBIND_TEST_TOPOLOGIES/topograph-example.topo" --json
  same "the strays" "$(jq -c '[.stray_adapters[] | [(.description | split(" ")[1]), .rail]] | sort' out)" '[["HCA-5","HCA-6"],["HCA-6","HCA-5"]]'
  has err 'has no forwarding tables; give them with --tables'
  exits 1 madbind routes --saved "$MADBIND_TEST_TOPOLOGIES/ufm-selene-compute.topo" --json
  holds '.hosts == 3675 and .stray_adapters == [] and .busiest_link_pairs == null and (.thin_leaves | length == 13)' <out || fail "$(<out)"
}

case_wrong_input_gets_a_clear_error() {
  run --up -- madbind save today.fabric
  # refused LIST PATTERN
  refused() {
    exits 1 madbind routes --saved today.fabric --hosts "$1"
    has err "$2"
    same "the output" "$(<out)" ''
  }
  refused host1,host99 'no host with a cable is called host99$'
  refused 'host[30-40]' 'called host\[37-40\]$'
  refused 'host[01-02]' 'called host\[01-02\]$'
  refused host1,leaf1 'called leaf1$'
  refused 'host1 mlx5_9,host2:mlx5_9' 'called host1 mlx5_9,host2:mlx5_9$'
  refused host1 'names only host1, and a route needs two'
  refused 'host[1-' 'a bracket is not closed'
  refused 'host[4-1]' 'expected rising numbers'
  refused 'host[1-4000000000]' 'more names than a subnet has LIDs'
  refused 'h[1-999]o[1-999]' 'more names than a subnet has LIDs'
  refused ./job.txt 'there is no such file'
  touch empty
  refused empty 'empty: the list of hosts is empty'
  exits 2 madbind routes --saved today.fabric --hosts ''
  exits 2 madbind routes --json --dot
  gpu_servers | sed 's/leaf/rail/; s/spine/top/' >other
  exits 1 madbind compare today.fabric other
  has err 'the two fabrics have nothing in common'
  exits 1 madbind compare today.fabric absent
  has err 'absent'
  exits 2 madbind compare
  exits 1 run -- madbind routes
  has err '1260 of the pairs have no known route'
}

case_names_from_the_fabric_stay_text_and_the_picture_shows_the_load() {
  # shellcheck disable=SC2016 # It is meant as text.
  local odd='<b>&amp;\x22];\x1b[2J\x5cN $(x)' output
  echo 0x0200000002000007 >root
  run --sm --sm-arg "-R updn -a $PWD/root" -- sh -c 'madbind fault degrade leaf1 2 1xEDR; madbind wait; madbind save plain.fabric'
  sed -E "s/\"(spine2|leaf1|host2)\"/\"\\1${odd//[\\&]/\\&}\"/; s/^end .*/end edited/" plain.fabric >odd.fabric
  run --up -- madbind save today.fabric
  for output in 'routes --saved odd.fabric' 'compare today.fabric odd.fabric' 'partitions --saved odd.fabric'; do
    # shellcheck disable=SC2086 # Several words.
    madbind $output >text 2>&1 || true
    has text 'x1b\[2J'
    lacks text $'\e'
    # shellcheck disable=SC2086
    has <(madbind $output --json 2>/dev/null | jq -r '.. | strings') '<b>&amp;"\];.*\$\(x\)'
  done
  madbind routes --saved odd.fabric --dot | dot -Tjson >picture
  same "what is drawn" "$(jq -c '[.objects[] | select(.label | test("^(leaf|spine)")) | .fillcolor] | group_by(.) | map([.[0], length])' picture)" \
    '[["#d6e8f5",5],["#f7a6a0",7]]'
  has <(jq -r '.objects[]._ldraw_[]?.text // empty' picture | paste -sd '') 'spine2<b>&amp;"\];\\x1b\[2J\\N \$\(x\)idle'
  same "the overloaded links" "$(jq '[.edges[] | select(.color == "#c4151c")] | length' picture)" 6
  run --fabric torus:4x4 --up -- madbind routes --dot | dot -Tjson >picture
  holds '[.objects[].pos | split(",")[1]] | unique | length > 4' <picture || fail "a torus is drawn in rows"
}

run_case "$1"
