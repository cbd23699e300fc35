#!/bin/bash
# madbind partitions, beside what stock opensm makes of the same files.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq

# The port GUIDs of host2 to host6, and of leaf1.
h2=0x0200000001000005 h3=0x0200000001000007 h4=0x0200000001000009 h5=0x020000000100000b h6=0x020000000100000d
leaf=0x0200000002000001

tenants() {
  cat <<END
Default=0x7fff : ALL=limited, SELF=full;
red=0x10, ipoib, defmember=full : $h2, $h3;
blue=0x20, ipoib : $h4=full, $h5, $h6=limited;
END
}

# applied FILE [OPENSM-OPTION...]: saves the fabric that opensm has set up with it, as FILE.fabric.
applied() {
  run --fabric "${fabric:-fat-tree:6,radix=6}" -- sh -ec "opensm -o -P $1 ${*:2} -f stdout >log 2>&1; madbind save $1.fabric" 2>/dev/null
}

# reads_as_opensm [OPENSM-OPTION...]: the file `conf`. Prints whether opensm takes it.
reads_as_opensm() {
  local line
  applied conf "$@"
  if grep -q 'Partition configuration in error' log; then
    exits 1 madbind partitions --saved conf.fabric --expect conf
    line=$(sed -nE '/PARSE ERROR: line/ { s/.*PARSE ERROR: line ([0-9]+).*/\1/p; q }' log)
    # OpenSM counts each piece of a long line as a line.
    grep -q 'cuts a line' err || has err "conf:${line:-[0-9]+}: "
    has err "OpenSM would reject this file, and let all ports talk"
    same "the merged tenants" "$(madbind partitions --saved conf.fabric --json | jq -c '.groups | map(.pkeys)')" '[["0xffff"]]'
    echo rejects
  else
    madbind partitions --saved conf.fabric --expect conf --json >out 2>err || fail "opensm takes this file: $(cat -A conf err; jq .mismatches out)"
    holds '.mismatches == []' <out || fail "opensm makes something else of this file: $(cat -A conf; jq .mismatches out)"
    echo takes
  fi
}

# file_that takes|rejects TEXT [PATTERN-OF-THE-MESSAGE]
file_that() {
  printf %b "$2" >conf
  same "what opensm does with '$2'" "$(reads_as_opensm)" "$1"
  if [[ -n ${3:-} ]]; then has err "$3"; else lacks err 'conf:'; fi
}

case_a_file_is_read_as_opensm_reads_it() {
  run --fabric fat-tree:6,radix=6 -- madbind discover | sed -E 's/^Ca(.*"host6")/Rt\1/; s/caguid=0x0?20000000100000c/rtguid=0x020000000100000c/; s/"H-020000000100000c/"R-020000000100000c/' >routed
  has routed '^Rt'
  local fabric=routed
  file_that takes "$(tenants)"
  file_that takes "a=1 : ALL_CAS=full; b=2: ALL_SWITCHES, $h2=both; c=3:ALL_ROUTERS=full,SELF;d=4:NONE;e=5:;"
  file_that takes "Default=0x7fff, ipoib, mtu=5, rate=7, sl=1, scope=2, Q_Key=0x1b, TClass=1, FlowLabel=2 : ALL=full, $h2=limited;\n"
  file_that takes "Default=0xffff : ALL;\n"
  file_that takes "# Keys in any base\n0x8011 : $h2;\n18,defmember=both : $h3, $leaf;\n=023,indx0 : $((h4))=f;\n"
  file_that takes "a : $h2=full; b : $h3=full; c=3 : $h4; d : $h5; a : $h6;\n : $h2;\n"
  file_that takes "a=0x10,d=f:\n  $h2, # one\n  $h3=l\n  $h4=,,\n\t$h5 ;\nb=0x20:$h2"
  file_that takes "a=0x10,ipoib:\n mgid=ff12:401b::0707,sl=1 # a group\n mgid=ff12::1\n ALL=full;\n"
  file_that takes "\xef\xbb\xbfa=0x10 : ALL=full;\n"

  # What opensm takes, but not as it was meant.
  file_that takes "a=0x10 : $h2=Full, $h3=full;" 'conf:1: OpenSM takes the membership "Full" for limited'
  file_that takes "a=0x10, defmember=all : $h2;" 'ignores the flag "defmember=all"'
  file_that takes "a=0x10 : $h2=full;\nb=0x8010 : $h3=full;\n" 'conf:2: "b" has the P_Key 0x0010 of "a", so OpenSM makes one partition'
  file_that takes "a=0x10010 : $h2=full;" 'only the last 16 bits'
  file_that takes "b=0x10 : $h2=full\nA=0x20 : $h3=full;\n" 'conf:2: OpenSM takes "A" for ALL'
  file_that takes "a=0x10 : 0x0200000001000004, $h3=full;" "which is a node's GUID; that of \"host2\" .* is $h2"
  file_that takes "a=0x10 : 0x99, 0200000001000005, $h3=full;" 'without 0x, OpenSM does not take it for hexadecimal'
  same "the absent GUIDs" "$(jq -c .absent out)" '["0x0000000000000099","0x0000080000040005"]'
  file_that takes "a=0x10 : mgid=ff12::1,sl=1, ALL=full;\n" 'ignores "ALL" after an mgid'
  file_that takes "a=0x10 : mgid=fe80::1\n ALL;\n" 'no multicast GID'
}

case_where_opensm_would_merge_all_tenants_the_line_is_given() {
  file_that rejects "$(tenants | sed 's/ipoib : /ipoib /')" 'conf:3: .*expected NAME=P_KEY and a colon'
  file_that rejects "$(tenants | sed '2s/;//')" 'conf:3: .*"blue" is no port GUID.*is the semicolon missing'
  file_that rejects "a=0x10\n : ALL;\n" 'conf:1: '
  file_that rejects "a=ten : ALL;\n" '"ten" is no P_Key'
  file_that rejects "1st : ALL;\n" '"1st" is no P_Key'
  file_that rejects "a=1 : all;\n" '"all" is no port GUID'
  file_that rejects "a=1 : host2;\n" '"host2" is no port GUID'
  file_that rejects "a=1 : $h2 $h3;\n" 'is no port GUID'
  file_that rejects "a=1 : 0;\n" '"0" is no port GUID'
  file_that rejects "a=1 : ALL;;\n" 'conf:1: '
  file_that rejects '' 'defines no partition'
  file_that rejects '# Nothing yet\n' 'defines no partition'
  file_that rejects "$(tenants | sed 's/$/\r/')" 'conf:1: .*ends in a carriage return'
  file_that rejects "\xef\xbb\xbf# Tenants\n$(tenants)" 'byte order mark'
  file_that rejects "a=1 :\xc2\xa0ALL;\n" 'no-break space'
  file_that rejects "a=0x10 :\n  $h2,\n  $h3\n;\n" 'conf:4: .*semicolon stands alone'
  file_that rejects "a=0x10 : $(printf "$h5, %.0s" {1..220}) $h3;\n" 'conf:1: .*cuts a line after 4,094'
  tenants | iconv -t UTF-16 >conf
  same "what opensm does with UTF-16" "$(reads_as_opensm)" rejects
  has err 'in UTF-16'
}

# one_of WORD...: in $word, since a subshell would not advance the random numbers.
one_of() { word=${*:RANDOM % $# + 1:1}; }

# FILES is their number.
case_random_files_are_read_as_opensm_reads_them() {
  local seed definitions members text word
  for ((seed = 1; seed <= ${FILES:-40}; seed++)); do
    RANDOM=$seed text="#$(printf '%150s' '')\n"
    for ((definitions = RANDOM % 4; definitions >= 0; definitions--)); do
      one_of Default=0x7fff Default a=0x10 'b = 0x8010' b=0x20 0x30 a b c '' d=1 && text+=$word
      one_of '' '' ,ipoib ', defmember=full' ,def=both,indx0 ',defmember=limited,sl=2' ,defmember && text+="$word :"
      for ((members = RANDOM % 5; members >= 0; members--)); do
        one_of ALL ALL_CAS ALL_SWITCHES ALL_ROUTERS SELF NONE $h2 $h3 $h4 $h5 $leaf $h2 $h3 0x99 '' 'mgid=ff12::1,sl=1\n' && text+=" $word"
        one_of '' '' '' '=full' ' = full' '=limited' '=both' '=x' && [[ $text != *'\n' ]] && text+=$word
        one_of , , ',\n' '\n' ', # c;\n' && ((members > 0)) && text+=$word
      done
      one_of ';\n' ';\n' ';\n' ' ;\n\n' '; ' '; # c\n' ';\n' ';\n' '\n;\n' '\n' && text+=$word
    done
    printf %b "$text" >conf
    one_of '' '' -W
    reads_as_opensm "$word" >>verdicts
  done
  sort verdicts | uniq -c
  has verdicts takes
  has verdicts rejects
}

case_merged_tenants_are_told_from_a_new_tenant_and_from_one_that_never_applied() {
  tenants >wanted
  head -n 2 wanted >today
  sed 's/blue=0x20/blue=0x10/' wanted >merged
  applied today && applied wanted && applied merged
  exits 0 madbind audit --saved merged.fabric --ignore no_master

  exits 0 madbind partitions --saved wanted.fabric --expect wanted
  same "the listing" "$(tr -s ' ' <out)" 'P_KEY NAME FULL LIMITED
0x0010 red host[2-3] -
0x0020 blue host4 host[5-6]
0x7fff Default host1 host[2-6], 5 switches

HOSTS CAN TALK TO P_KEYS
host1 all 0xffff
host[2-3] each other, host1 0x8010 0x7fff
host4 host[1,5-6] 0x8020 0x7fff
host[5-6] host[1,4] 0x0020 0x7fff'
  exits 1 madbind partitions --saved merged.fabric --expect wanted
  has out "^leak: in 0x0010 \(red\), host4 \(port $h4\) should not be a member but is a full member, and so can talk there to host\[2-3,5-6\]$"
  has out '^missing: in 0x0020 \(blue\), host\[5-6\] should be limited members but are not, and so cannot talk there to host4$'
  exits 1 madbind partitions --saved today.fabric --expect wanted --json
  same "a change that never applied" "$(jq -c '[.mismatches[] | [.kind, .pkey, .port_guids]]' out)" \
    "[[\"missing\",\"0x0020\",[\"$h4\"]],[\"missing\",\"0x0020\",[\"$h5\",\"$h6\"]]]"

  exits 1 madbind compare today.fabric wanted.fabric --json
  same "the pairs of the new tenant" "$(jq -c '[.gained_pairs, .lost_pairs, .moved_pairs]' out)" '[4,0,0]'
  exits 1 madbind compare wanted.fabric merged.fabric
  has <(head -n 1 out) '^contact_gained: 12 pairs can talk that could not, such as host\[2-3\] with host\[4-6\]: they now share 0x0010$'
  has out '^partitions: in 0x0020, host\[4-6\] are no longer members$'
  exits 1 madbind compare merged.fabric wanted.fabric
  has out '^contact_lost: 12 pairs can no longer talk'
}

case_a_swapped_card_has_left_its_tenant_whatever_it_is_called() {
  tenants >conf
  on_fabric --fabric fat-tree:6,radix=6 --sm --sm-arg "-P $PWD/conf"
  madbind save before
  madbind fault guid host3 0x0300000000000010
  madbind wait
  echo '0x0200000001000006 "gpu03 mlx5_0"' >map
  exits 1 madbind compare before --node-name-map map
  has out '^contact_lost: 2 pairs can no longer talk, .*gpu03.*: they no longer talk in 0x0010$'
  exits 0 madbind partitions --expect conf
  has out "^absent: no port here has $h3;"
  has err 'the ports that are here can talk'
}

case_trace_says_when_its_ends_share_no_partition() {
  tenants >conf
  on_fabric --fabric fat-tree:6,radix=6 --sm --sm-arg "-P $PWD/conf"
  local ends
  exits 0 madbind partitions --expect conf
  for ends in 'host2 host4' 'host5 host6'; do
    # shellcheck disable=SC2086 # Two words.
    exits 0 madbind trace $ends --json
    has err 'share no partition'
    holds 'all(.partitioned)' <out || fail "the JSON does not say so"
  done
  for ends in 'host2 host3' 'host5 host4' 'host5 host5' 'host1 host6'; do
    # shellcheck disable=SC2086
    exits 0 madbind trace $ends
    lacks err partition
  done
}

case_a_key_that_opensm_has_chosen_may_be_any() {
  printf 'a : %s=full, %s;\nb : %s=full, %s;\n' $h2 $h3 $h4 $h5 >conf
  tac conf >reordered
  applied conf
  exits 0 madbind partitions --saved conf.fabric --expect reordered
  has out '^0x0001 +a +host2 +host3$'
  sed -i "s/$h5/$h6/" reordered
  exits 1 madbind partitions --saved conf.fabric --expect reordered
  has out '^leak: in 0x0002 \(b\), host5 '
}

case_what_cannot_be_read_is_no_all_clear() {
  tenants >conf
  applied conf
  exits 1 madbind partitions --saved conf.fabric --expect absent
  has err 'absent: No such file'
  exits 2 madbind partitions --saved conf.fabric --expect ''
  madbind discover --saved conf.fabric >topo
  exits 1 madbind partitions --saved topo --expect conf
  has err 'there are no P_Key tables'
  sed '/"host3"/,/^$/ { /pkeys/d }; s/^end .*/end edited/' conf.fabric >unread.fabric
  exits 1 madbind partitions --saved unread.fabric --expect conf
  has err 'the P_Keys are not known of host3'
  lacks out '^missing'
  exits 0 madbind partitions --saved "$source_dir/test/fuzz/inputs/db_csv/one_switch"
  has out '^0x0005 '
}

run_case "$1"
