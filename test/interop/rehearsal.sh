#!/bin/bash
# `--sm` with an operator's own options and files: it harms none of them, and does what was asked or says that it cannot.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq

# On fat-tree:36, host2 and host3 are tenants that must not talk, and host4 is in both partitions.
tenants() {
  cat <<'END'
Default=0x7fff : ALL=limited, ALL_SWITCHES=full, SELF=full;
A=0x10 : 0x0200000001000005=full, 0x0200000001000009=both;
B=0x20 : 0x0200000001000007=full, 0x0200000001000009=limited;
END
}

# stops REASON RUN-OPTION...
stops() {
  exits 1 run --sm "${@:2}" -- touch ran
  has err "$1"
  [[ ! -e ran ]] || fail "the command ran, with: ${*:2}"
}

case_nothing_that_a_config_names_is_written() {
  mkdir production
  opensm -F /dev/null -c opensm.conf >/dev/null
  cat >>opensm.conf <<END
dump_files_dir $PWD/production/
log_file $PWD/production/opensm.log
event_db_dump_file $PWD/production/counters
sa_db_dump TRUE
log_flags 0x40
perfmgr TRUE
console loopback
console_port 0
daemon TRUE
sm_priority 9
END
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 run --sm --sm-arg "-F $PWD/opensm.conf" -- bash -ec '
    until [[ -s $MADBIND_FOLDER/opensm-sa.dump && -s $MADBIND_FOLDER/opensm-lfts.dump ]]; do sleep 0.05; done
    sminfo
    opensm -F "$MADBIND_FOLDER/opensm.conf" -c effective.conf >/dev/null'
  has out 'priority 9'
  same "the files of production" "$(ls production)" ""
  lacks effective.conf "^(dump_files_dir|event_db_dump_file) .*production|^console [^o]|^daemon TRUE"
}

case_it_stops_when_opensm_routes_with_an_engine_that_was_not_asked_for() {
  stops 'opensm routes with minhop, since it does not know ar_updn' --sm-arg '-R ar_updn'
  stops 'opensm routes with minhop, .*ftree' --fabric torus:3x3 --sm-arg '-D 0 --routing_engine=ftree' --sm-log /dev/null
  printf 'routing_engine ftree\r\n' >opensm.conf
  stops 'opensm routes with minhop' --fabric torus:3x3 --sm-arg "--conf $PWD/opensm.conf"
  stops 'opensm routes with minhop' --sm-arg '-R file'
  exits 0 run --fabric torus:3x3 --sm --sm-arg '-R ftree,minhop' -- true
  lacks err .
}

case_a_fall_back_after_a_fault_fails_the_run() {
  exits 1 run --fabric fat-tree:16,radix=4 --sm --sm-log sm.log --sm-arg '-R ftree' -- bash -ec '
    madbind fault unlink leaf2 3
    madbind fault unlink leaf3 3
    madbind fault link leaf2 3 leaf3 3
    until grep -q "minhop tables configured" sm.log; do sleep 0.05; done
    madbind wait'
  has err '^madbind: opensm routes with minhop'
}

case_it_stops_when_opensm_would_merge_the_tenants() {
  tenants | sed 's/B=0x20 :/B=0x20/' >partitions.conf
  stops "opensm has rejected the partition file .*partitions.conf" --sm-arg "-P$PWD/partitions.conf"
  has err 'PARSE ERROR: line 3'
  stops "cannot read opensm's partition file .*misspelt.*: No such file" --sm-arg "-P misspelt"
  echo 'partition_config_file misspelt' >opensm.conf
  stops "cannot read opensm's partition file" --sm-arg "-F opensm.conf"
  stops "cannot read opensm's config .*misspelt.*: No such file" --sm-arg "-F misspelt"
}

case_it_stops_when_opensm_runs_on_another_libosmvendor() {
  mkdir bin .libs
  cp "$(ldd "$(command -v opensm)" | awk '/libosmvendor/ { print $3 }')" .libs
  # shellcheck disable=SC2016 # For the script.
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH exec %s "$@"\n' "$PWD/.libs" "$(command -v opensm)" >bin/opensm
  chmod +x bin/opensm
  PATH=$PWD/bin:$PATH stops 'opensm runs on another libosmvendor'
  PATH=$PWD/bin:$PATH exits 0 run --sm --keep-osmvendor -- true
}

case_one_argument_may_have_several_options_and_a_value_may_have_spaces() {
  madbind run -- madbind discover | sed -nE 's/^Switch.*"S-([0-9a-f]+)".*"spine.*/0x\1/p' >'our - roots'
  exits 0 run --sm --sm-log /dev/stderr --sm-arg "-R updn -a $PWD/our - roots --priority=5 -e" -- sminfo
  has err 'updn tables configured'
  has out 'priority 5'
}

case_a_copy_keeps_its_partitions_lmc_and_prefix_unless_it_is_told_otherwise() {
  tenants >partitions.conf
  exits 0 run --sm --sm-arg "-W -P partitions.conf --lmc 2 --subnet_prefix 0xfec0000000000007" -- madbind save production
  has production 'pkeys .*0x8010'
  has production 'lmc 2'
  has production 0xfec0000000000007
  settings() { grep -E 'pkeys|lmc|prefix' "$1"; }
  opensm -F /dev/null -c all-defaults.conf >/dev/null
  grep partition_config_file all-defaults.conf >opensm.conf
  exits 0 run --fabric production --sm --sm-arg '-F opensm.conf' -- madbind save copy
  diff <(settings production) <(settings copy)

  echo 'Default=0x7fff : ALL=full;' >open.conf
  exits 0 run --fabric production --sm --sm-arg '-P open.conf --lmc 0' -- madbind save changed
  lacks changed '0x8010|lmc 2'
  has changed 0xfec0000000000007
}

run_case "$1"
