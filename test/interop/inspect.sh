#!/bin/bash
# madbind trace, audit and save, beside ibtracert, ibdmchk and ibroute.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibtracert ibroute ibdmchk jq iconv
small=fat-tree:4,radix=4 # host1 and host2 are on leaf1, whose ports 3 and 4 are its uplinks.
own=$source_dir/test/interop/topologies
real=${MADBIND_TEST_TOPOLOGIES:-}


case_trace_agrees_with_ibtracert() {
  on_fabric --fabric torus:4x3 --sm --sm-arg '-l 1'
  local lids from to
  mapfile -t lids < <(madbind sa nodes --json | jq '.[].lid')
  for from in "${lids[1]}" "${lids[0]}" "${lids[20]}"; do
    for to in "${lids[7]}" "${lids[22]}" $(($(lid_of host5) + 1)); do
      exits 0 madbind trace "$from" "$to" --json
      # Both as the port by which the packet leaves each switch, and the port by which it enters each.
      ibtracert "$from" "$to" | sed -nE 's/^\[([0-9]+)\] -> (switch|ca) port \{0x[0-9a-f]+\}\[([0-9]+)\].*"(.*)"$/\1 \2 \3 \4/p' >theirs
      has theirs switch
      diff <(awk '$2 == "switch" { print $4, $3 }' theirs) <(jq -r '.[] | select(.in_port != 0) | "\(.description) \(.in_port)"' out)
      diff <(cut -d ' ' -f 1 theirs | tail -n "$(jq 'map(select(.out_port != 0)) | length' out)") <(jq '.[].out_port | select(. != 0)' out)
    done
  done
}

case_trace_says_where_and_why_a_route_ends() {
  on_fabric --fabric "$small" --sm
  local exit
  exit=$(madbind trace host1 host4 --json | jq '.[0].out_port')
  kill -STOP "$(sm_pid)"
  exits 1 madbind trace host1 4000
  has err 'the route to LID 4000 fails: "leaf1" .* no route'
  madbind fault unlink leaf1 "$exit"
  exits 1 madbind trace host1 host4
  has err "\"leaf1\" .* port $exit is down"
  madbind fault relink leaf1 "$exit"
  exits 1 madbind trace host1 host4
  has err "\"leaf1\" .* port $exit .*not active"
  exits 1 madbind trace host1 nobody
  has err nobody
}

# What ibdmchk needs beyond opensm's dumps of links and routes: the SL of each path, and the SL-to-VL tables.
lanes_for_ibdmchk() {
  madbind sa nodes --json >nodes.json
  madbind sa paths --json | jq -r --slurpfile nodes nodes.json \
    '($nodes[0] | INDEX(.lid)) as $at | .[] | "\($at[.slid | tostring].node_guid) \(.dlid) \(.sl)"' >path-sl
  awk '/^[A-Z]/ { guid = $1 == "Switch" ? $2 : ""; sub(",", "", guid) }
    guid && $3 == ":" && $1 !~ /#/ { printf "%s %d %d", guid, $1, $2; for (n = 4; n < 20; n += 2) printf " 0x%x%x", $n, $(n + 1); print "" }' \
    opensm-sl2vl.dump >sl2vl
}

# agrees_with_ibdmchk FABRIC ENGINE LOOPS [RUN-OPTION...]
agrees_with_ibdmchk() {
  export -f lanes_for_ibdmchk
  local lanes=(-c path-sl -d sl2vl)
  [[ $2 != minhop ]] || lanes=() # It uses one level, and a large fabric has many paths.
  rm -f opensm*
  run --fabric "$1" --sm --sm-log sm.log --sm-arg "-R $2" --sm-arg -Q --sm-arg '-D 0x43' --sm-arg "--dump_files_dir $PWD" "${@:4}" -- \
    bash -c "${lanes:+lanes_for_ibdmchk;} madbind audit --json >ours || true"
  has sm.log "$2 tables configured"
  # It crashes on its way out.
  (ulimit -c 0; ibdmchk -s opensm-subnet.lst -f opensm.fdbs -m opensm.mcfdbs "${lanes[@]}" >theirs 2>&1 || true) 2>/dev/null
  if [[ $3 == loops ]]; then
    has theirs '^-E- credit loops in routing'
    same "the findings for $2 on $1" "$(jq -c '.findings | map(.kind) | unique' ours)" '["credit_loop"]'
  else
    has theirs '^-I- no credit loops found'
    lacks theirs '^-E-'
    same "the findings for $2 on $1" "$(jq -c .findings ours)" '[]'
  fi
}

case_audit_agrees_with_ibdmchk_on_credit_loops() {
  agrees_with_ibdmchk torus:5x5 minhop loops
  agrees_with_ibdmchk torus:5x5 dor loops
  agrees_with_ibdmchk torus:6 sssp loops
  agrees_with_ibdmchk torus:5x5 dfsssp none
  agrees_with_ibdmchk torus:5x5,hosts=4 dfsssp none
  agrees_with_ibdmchk torus:5x5,hosts=4 minhop loops
  agrees_with_ibdmchk torus:5x5 lash none
  agrees_with_ibdmchk torus:4x4 nue none
  echo 0x0200000002000001 >roots
  agrees_with_ibdmchk torus:5x5 updn none --sm-arg "-a $PWD/roots"
  agrees_with_ibdmchk fat-tree:72 minhop none
  agrees_with_ibdmchk fat-tree:16,radix=4,levels=3 ftree none
  [[ -n $real ]] || return 0
  # ibdmchk takes aggregation nodes for hosts, and only their traffic closes a loop here.
  exits 0 run --fabric "$real/topograph-example.topo" --sm -- madbind audit
  sed 's/Aggregation Node/Host/; s/^devid=0xcf09/devid=0x101b/' "$real/topograph-example.topo" >as-hosts
  agrees_with_ibdmchk as-hosts minhop loops
}

case_audit_finds_the_loop_when_dfsssps_levels_share_one_lane() {
  printf 'qos TRUE\nmax_op_vls 4\n' >opensm.conf
  run --fabric torus:5x5 --sm --sm-arg '-R dfsssp' --sm-arg '-F opensm.conf' -- madbind save sound
  exits 0 madbind audit --saved sound
  exits 0 run --fabric sound -- madbind audit
  sed -E 's/sl2vl .*/sl2vl 0000000000000000/; s/^end .*/end edited/' sound >one-lane
  exits 1 madbind audit --saved one-lane
  has out '^credit_loop: '
  lacks out assumed
}

case_audit_is_not_clean_when_opensm_gives_paths_a_level_that_is_dropped() {
  printf 'qos TRUE\nqos_sl2vl 0,15,2,3,4,5,6,7,0,1,2,3,4,5,6,7\n' >opensm.conf
  echo 'Default=0x7fff : ALL=full;' >partitions
  exits 0 run --fabric "$small" --sm --sm-arg '-F opensm.conf' --sm-arg '-P partitions' -- madbind audit
  echo 'Default=0x7fff,ipoib,sl=1 : ALL=full;' >partitions
  exits 1 run --fabric "$small" --sm --sm-arg '-F opensm.conf' --sm-arg '-P partitions' -- madbind audit
  has out 'the SA has no path to'
}

case_audit_is_clean_on_sound_fabrics() {
  local engine file
  for engine in minhop updn dnup ftree dfsssp; do
    exits 0 run --fabric fat-tree:54,radix=6,levels=3 --sm --sm-arg "-R $engine" -- madbind audit
  done
  exits 0 run --fabric dragonfly+:4 --sm --sm-arg '-R dfsssp' --sm-arg -Q -- madbind audit
  exits 0 run --sm --sm-arg '-l 2' -- madbind audit
  echo 'Default=0x7fff : ALL=limited, SELF=full; a=0x1 : 0x0200000001000005=full, 0x0200000001000007=limited;' >partitions
  printf 'qos TRUE\nmax_op_vls 2\nqos_sl2vl 0,1,15,15,15,15,15,15,15,15,15,15,15,15,15,15\n' >opensm.conf
  exits 0 run --sm --sm-arg '-P partitions' --sm-arg '-F opensm.conf' --node host2 -- madbind audit
  for file in ${real:+"$real/ufm-small.topo" "$real/loginoff.topo"}; do
    exits 0 run --fabric "$file" --sm -- madbind audit
  done
  exits 1 run --fabric "$own/mixed.topo" --sm -- madbind audit --json
  same "the findings, where one link has one lane" "$(jq -c '.findings | map([.kind, .ports])' out)" '[["slow_link",[5,2]]]'
}

case_audit_follows_the_multicast_trees_of_opensm() {
  on_fabric --sm
  local host
  for host in 2 20 30; do
    madbind run --node "host$host" -- madbind acm --socket "acm$host" --name "node$host" >"ready$host" &
    eventually grep -qs ready "ready$host"
  done
  has_tree() { madbind save today && (($(grep -c '^  group' today) >= 4)); }
  eventually has_tree
  eventually madbind audit
  madbind save today
  awk '/^  group/ && NF > 4 && !done { NF -= 2; done = 1 } /^end/ { $2 = "edited" } 1' today >torn
  exits 1 madbind audit --saved torn
  has out '^unreachable: .*0xc00'
}

case_one_dead_link_is_one_finding_for_each_direction() {
  on_fabric --fabric fat-tree:144 --sm
  kill -STOP "$(sm_pid)"
  madbind fault unlink leaf2 13
  exits 1 madbind audit --json
  same "the findings" "$(jq -c '.findings | map([.kind, .descriptions[0], .routes > 100]) | sort' out)" \
    '[["no_master","host1",false],["unreachable","leaf2",true],["unreachable","spine1",true]]'
}

# By LID, so that the tables are used as well as read.
tables() {
  local lid
  ibnetdiscover >found
  records <found
  sed -nE 's/^Switch.* lid ([0-9]+) lmc.*/\1/p' found | sort -n | while read -r lid; do ibroute -n "$lid"; done
}

# keeps_its_tables FABRIC
keeps_its_tables() {
  export -f tables records
  run --fabric "$1" --sm -- bash -c 'madbind save today && tables' >before
  run --fabric today -- bash -c 'madbind save again && tables' >after
  has before '^[1-9][0-9]* (valid )?lids dumped'
  cmp before after
  same_but_for_the_sm today again
}

case_a_saved_fabric_runs_with_the_same_tables() {
  keeps_its_tables "$own/mixed.topo"
  keeps_its_tables fat-tree:144
  exits 0 run --fabric today --sm -- madbind audit
  [[ -z $real ]] || keeps_its_tables "$real/ufm-selene-compute.topo"
}

kept=$own/format-1.fabric

case_a_file_of_format_1_opens_whole() {
  exits 0 madbind audit --saved "$kept"
  on_fabric --fabric "$kept"
  madbind save again
  same_but_for_the_sm "$kept" again
  has <(ibtracert 4 "$(lid_of host4)") '^To ca .*"host4"'
  has <(smpquery -D pkeys 0) '0x8001'
  has <(ibroute -M 5) '^0xc00'
}

case_a_file_of_format_2_opens_whole() {
  local file=$own/format-2.fabric
  madbind save --saved "$file" again
  cmp "$file" again
  exits 1 madbind audit --saved "$file"
  same "the findings" "$(cut -d : -f 1 out)" no_sa
  exits 0 run --fabric "$file" -- madbind save copy
  diff <(grep -E '^  (routes|group|  pkeys)' "$file") <(grep -E '^  (routes|group|  pkeys)' copy)
}

case_a_saved_fabric_survives_editors_and_says_when_it_is_damaged() {
  local file
  madbind audit --saved "$kept" --json >clean
  sed 's/$/\r/' "$kept" >crlf
  tr '\n' '\r' <"$kept" >cr
  iconv -t UTF-16 crlf >utf16
  { printf '\xef\xbb\xbf# Before the upgrade.\n' && sed 's/^ *//; s/ /\t/; G' "$kept"; } >marked
  for file in crlf cr utf16 marked; do
    exits 0 madbind audit --saved $file --json
    cmp clean out
  done
  # refused SED-SCRIPT PATTERN
  refused() {
    sed -E "$1" "$kept" >bad
    exits 1 run --fabric bad -- true
    has err "$2"
  }
  refused '1s/1/3/' 'format 3.*newer madbind'
  refused 30q 'cut short'
  refused 's/routes 0 255/routes 0 254/' 'damaged'
  refused '0,/mtu 4096/s//mtu many/' 'bad:[0-9]+: .*MTU'
}

case_save_replaces_a_file_whole_or_not_at_all() {
  on_fabric --sm
  mkdir folder
  echo yesterday >folder/today
  (trap '' XFSZ && ulimit -f 4 && exits 1 madbind save folder/today)
  same "the folder" "$(ls -A folder; cat folder/today)" $'today\nyesterday'
  exits 1 madbind save no/such/folder
  has err no/such/folder
  madbind fault silence host9
  exits 1 madbind save folder/today --timeout 100 --retries 2
  exits 1 madbind audit --saved folder/today
  has out '^unread: .*"leaf2".* port 3'
}

case_every_walk_takes_an_m_key_and_no_file_or_message_shows_it() {
  printf 'm_key 0x5ec2e7c0ffee\nm_key_protection_level 2\nm_key_lease_period 0\n' >opensm.conf
  on_fabric --fabric "$small" --sm --sm-arg '-F opensm.conf'
  local subcommand key
  exits 1 madbind discover --retries 1
  has err M_Key
  printf '0x0200000001000003 0x00005ec2e7c0ffee\n\n0x0200000001000005 0x00005ec2e7c0ffee\n\n0x1 0x77\n' >guid2mkey
  for subcommand in discover counters audit 'trace host1 host4' 'save today'; do
    for key in --m-key=0x5ec2e7c0ffee --m-key-file=guid2mkey; do
      # shellcheck disable=SC2086 # A subcommand and its arguments.
      exits 0 madbind $subcommand $key
      cat out err >>said
    done
  done
  echo '0x1 0x5ec2e7c0ffee more' >guid2mkey
  exits 1 madbind discover --m-key-file guid2mkey
  has err 'guid2mkey:1:'
  cat today err >>said
  lacks said "5ec2e7c0ffee|$((0x5ec2e7c0ffee))"
}

case_a_walk_finds_the_key_of_each_port_by_opensms_neighbors() {
  printf 'm_key 0x5ec2e7c0ffee\nm_key_protection_level 2\nm_key_lease_period 0\n' >opensm.conf
  on_fabric --fabric fat-tree:24 --sm --sm-log sm.log --sm-arg '-F opensm.conf'
  local port lid number
  eventually test -s "$MADBIND_FOLDER/neighbors"
  cp "$MADBIND_FOLDER/neighbors" .
  madbind sa nodes --json | jq -r '.[] | "\(.port_guid) \(.lid) \(if .type == "switch" then 0 else 1 end)"' >ports
  kill -STOP "$(sm_pid)"
  while read -r port lid number; do
    ibportstate -y 0x5ec2e7c0ffee "$lid" "$number" mkey $((7000 + lid)) >/dev/null 2>&1 || true
    printf '%s 0x%x\n\n' "$port" $((7000 + lid))
  done <ports >guid2mkey
  same "the drops" "$(madbind status --json | jq .drops.wrong_mkey)" 0
  exits 0 madbind discover --m-key-file guid2mkey --json
  same "the nodes" "$(jq '.nodes | length' out)" "$(wc -l <ports)"
  same "the wrong keys" "$(madbind status --json | jq .drops.wrong_mkey)" 0
  rm neighbors
  exits 1 madbind discover --m-key-file guid2mkey --retries 0
  has err "OpenSM's neighbors is not beside it"
}

case_save_writes_to_a_descriptor_through_a_link_and_after_a_save_that_was_killed() {
  on_fabric --up
  madbind save plain
  echo earlier >log
  madbind save /dev/stdout >>log
  { echo earlier && cat plain; } | cmp - log
  madbind save /dev/fd/3 3>&1 | cmp - plain

  mkdir dated
  ln -s dated/today latest
  for _ in new existing; do
    madbind save latest
    [[ -L latest ]] || fail "the link has been replaced"
    cmp dated/today plain
  done
  ln -s loop loop
  exits 1 madbind save loop
  has err 'cannot write loop: Too many levels of symbolic links'

  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 sh -c ': >again.$$.part; exec madbind save again'
  cmp again plain
}

case_nodes_go_by_the_names_of_a_map() {
  on_fabric --fabric "$small" --sm
  printf '# Rack 7\r\n0x0200000002000001 "top of rack"\r\n\r\n0x0200000001000008 "db04" # The spare.\r\n' >names
  has <(ibnetdiscover --node-name-map names) '"db04"'
  # ibnetdiscover leaves the name out of a host's own line.
  diff <(ibnetdiscover --node-name-map names | records | sed 's/"host4"/"db04"/') <(madbind discover --node-name-map names | records)
  has <(madbind trace host1 db04 --node-name-map names) 'top of rack'
  has <(madbind trace leaf1 host4 --node-name-map names) '^to "db04"'
  madbind discover | sed -E '/^[a-z]+guid=/d; s/"([SH])-0/"\1/g; s/\([0-9a-f]+\)//g' >plan
  exits 0 madbind discover --diff plan --node-name-map names
  has <(madbind counters --all --node-name-map names) 'top of rack'
  has <(madbind sa nodes --node-name-map names) db04
  madbind events --trap 65 --count 1 --node-name-map names >traps 2>subscribing &
  eventually grep -qs subscribed subscribing
  madbind fault unlink host4 1
  wait $!
  has traps 'fe80::200:0:100:9 .*"db04"'
  echo 'rack7 "name"' >names
  exits 1 madbind audit --node-name-map names
  has err 'names:1: .*GUID'
}

run_case "$1"
