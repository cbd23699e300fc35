#!/bin/bash
# Files as people really have them. In inputs/, base.topo is the clean one.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibnetdiscover iconv jq perl
inputs=$source_dir/test/interop/inputs

# found FILE FILTER: of the walk's JSON. The warnings are left in err.
found() {
  exits 0 madbind run --fabric "$inputs/$1" -- madbind discover --json
  jq -c "$2" out
}

case_each_odd_topology_gives_the_right_fabric() {
  local nodes='.nodes | map([.description, .node_guid, .lid])' clean
  clean=$(found base.topo "$nodes")
  same "the warnings of a clean file" "$(<err)" ''
  same "a director's nodes" "$(found system-guid-first.topo "$nodes")" "$clean"
  has err 'topo:8: .*in brackets'
  same "its system" "$(jq -c '[.nodes[] | select(.type == "switch").system_image_guid] | unique' out)" '["0x00112200000000f0"]'
  same "one switch of it" "$(found system-guid-first-one-switch.topo "$nodes")" "$clean"
  same "with a complaint" "$(found warning-in-record.topo .)" "$(found base.topo .)"
  same "the rates" "$(found unknown-rate.topo '[.links[].rate] | sort')" '["4xEDR","4xFDR10","4xFDR10","4xSDR","4xSDR"]'
  has err 'topo:10: "4x\?\?\?" is not a known rate'
  exits 0 madbind run --fabric "$inputs/base.topo" -- madbind discover --diff "$inputs/unknown-rate.topo"
  same "made-up GUIDs" "$(found hand-made.topo '[.nodes[].node_guid[12:]] | sort')" '["100000","100002","200000","200001"]'
  same "the lines warned of" "$(grep -oE 'topo:[0-9]+' err | xargs)" 'topo:1 topo:10 topo:14'
  same "from a cabled node" "$(found spare-adapter-first.net '[.nodes[].description] | sort')" '["alpha","beta","hub"]'
}

case_a_plan_of_two_subnets_is_compared_with_the_one_that_was_walked() {
  on_fabric --fabric "$inputs/two-subnets.net"
  exits 0 madbind discover --diff "$inputs/two-subnets.net"
  has err 'left out another subnet .*"blue", with 2 links'
  exits 0 madbind discover --port 2 --diff "$inputs/two-subnets.net"
  has err 'left out another subnet .*"red"'
  madbind fault unlink beta 1
  exits 1 madbind discover --diff "$inputs/two-subnets.net"
  same "the missing links" "$(grep -c ^missing out)" 1
  madbind fault unlink alpha 1
  exits 1 madbind discover --diff "$inputs/two-subnets.net"
  same "those of a rail that is dead here" "$(grep -c '^missing.* red\[' out)" 2
  exits 1 madbind discover --port 1 --diff "$inputs/two-subnets.net"
  same "those when no subnet is reached" "$(grep -c ^missing out)" 4
}

# with_daemon ACM-OPTION... -- COMMAND...
with_daemon() {
  local options=() daemon
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  rm -f ready
  madbind acm --socket acm.sock "${options[@]}" >ready 2>warnings &
  daemon=$!
  eventually grep -qsx ready ready
  "${@:2}"
  kill $daemon
  wait $daemon
}
dlid_of() { madbind resolve --socket acm.sock --json "$1" | jq -c "${2:-.dlid}"; }

case_ibacms_files_may_have_lines_that_do_not_apply() {
  on_fabric --fabric "$inputs/base.topo" --sm
  same "in capitals" "$(with_daemon --addresses "$inputs/addresses.cfg" -- dlid_of wren-upper)" 1
  has warnings 'cfg:3: .*not in the partition 0x8123, so "wren-store" is skipped'
  has warnings 'cfg:4: there is no port 1 on "mlx4_0"'
  same "with no address" "$(with_daemon --addresses "$inputs/addresses-empty.cfg" -- dlid_of "$(uname -n)")" 1
  same "with a third column" "$(with_daemon --hosts "$inputs/hosts-three-columns.data" -- dlid_of robin)" 3
  same "the warnings" "$(<warnings)" ''
  printf 'bird fe80::11:2200:0:201\nlonely\nBIRD fe80::11:2200:0:301\n' >hosts
  same "the last of two" "$(with_daemon --hosts hosts -- dlid_of bird)" 3
  has warnings 'hosts:2: expected a name or IP address, and a GID'
  has warnings 'hosts:3: .*another GID'
}

# saved_as FORM: the file on stdin, as an editor or a terminal might leave it. Text in quotes keeps its case.
saved_as() {
  # shellcheck disable=SC2016 # These are Perl's variables.
  case $1 in
  crlf) sed 's/$/\r/' ;;
  cr) tr '\n' '\r' ;;
  bom) printf '\xef\xbb\xbf' && cat ;;
  utf16le) printf '\xff\xfe' && sed 's/$/\r/' | iconv -t UTF-16LE ;;
  utf16be) printf '\xfe\xff' && iconv -t UTF-16BE ;;
  upper) perl -pe 's/("[SHR]-[0-9a-f]{16}")|("[^"]*"|\x27[^\x27]*\x27)|(.)/$2 \/\/ uc($1 \/\/ $3)/ge' ;;
  lower) perl -pe 's/("[SHR]-[0-9a-f]{16}")|("[^"]*"|\x27[^\x27]*\x27)|(.)/$2 \/\/ lc($1 \/\/ $3)/ge' ;;
  spaced) sed 's/^/\n \t\n/' ;;
  packed) grep -v '^$' | head -c -1 ;;
  esac
}

# reads_alike FILE PATTERN COMMAND...: the command reads ./variant, and its output has the pattern.
reads_alike() {
  local form
  cp "$1" variant
  "${@:3}" >expected 2>&1 || true
  has expected "$2"
  for form in crlf cr bom utf16le utf16be upper lower spaced packed; do
    saved_as $form <"$1" >variant
    diff expected <("${@:3}" 2>&1) || fail "$1 reads differently as $form"
  done
}

case_every_format_reads_the_same_however_it_was_saved() {
  printf 'm_key 0xabc\nm_key_protection_level 2\nm_key_lease_period 0\n' >opensm.conf
  on_fabric --fabric "$inputs/base.topo" --sm --sm-arg '-F opensm.conf'
  local key=(--m-key 0xabc) file
  madbind run --fabric "$inputs/base.topo" -- ibnetdiscover -p >ports
  madbind run --fabric "$inputs/base.topo" -- ibnetdiscover -f -g >grouped
  madbind save "${key[@]}" saved
  printf 'width=2\nextspeed=2\ncaguid=0xab00\nmtu=2048\nHca 1 "a"\n[1] "robin"[1] w=8 s=4\n\nSwitch 2 "robin"\n[1] "a"\n' >net
  for file in "$inputs/base.topo" grouped ports saved net; do
    reads_alike "$file" robin madbind run --fabric variant -- sh -c 'madbind discover; madbind ports'
  done
  printf '# Names\n0x0011220000000010 "great oak"\n' >names
  reads_alike names 'great oak' madbind discover "${key[@]}" --node-name-map variant
  printf '0x0011220000000010 0x0000000000000abc\n\n' >keys
  reads_alike keys robin madbind discover --m-key-file variant
  madbind fault counter oak 1 symbol_errors 5 && madbind fault counter oak 2 symbol_errors 15
  printf '# Thresholds\nSymbolErrorCounter=0xa\n' >thresholds
  reads_alike thresholds 'finch.*symbol_errors=15' madbind counters "${key[@]}" --threshold-file variant
  printf '# Names\nwren sim0 1 default\nfd00::a sim0 1 0xffff\n' >addresses
  reads_alike addresses '^1$' with_daemon --addresses variant -- dlid_of fd00::a
  reads_alike "$inputs/hosts-three-columns.data" '^3$' with_daemon --hosts variant -- dlid_of robin
  printf '%s\n' 'Channel Adapter 0x0011220000000101, base LID 1, "wren", port 1' '0x0003 : UNREACHABLE' '0x000a : 7 : 3 : 6' \
    'Switch 0x0011220000000010, base LID 10, "oak", port 0' >routes
  reads_alike routes '^7$' with_daemon --routes variant -- dlid_of 10 .sl
}

run_case "$1"
