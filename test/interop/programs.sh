#!/bin/bash
# The stock programs that diags.sh and opensm.sh do not run. docs/stock-programs.md has the whole list.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibstat ibdiagnet dpkg jq perl python3
small=fat-tree:4,radix=4 # Two leaves of two hosts, and two spines.
leaf1_guid=0x0200000002000001

case_the_manual_lists_every_program_and_a_test_runs_each_that_works() {
  local page=$source_dir/docs/stock-programs.md program
  dpkg -L infiniband-diags opensm ibutils | sed -nE 's|^/usr/s?bin/||p' | sort >installed
  has installed '^ibstatus$'
  listed() { grep -E "^\|[^|]*\| $1" "$page" | cut -d '|' -f 2 | grep -oE '[a-z_]+' | sort; }
  diff installed <(listed '(yes|no)')
  for program in $(listed yes); do
    cat "$source_dir"/test/interop/{diags,opensm,programs,sysfs}.sh | grep -vE '^(needs| *#)' >tests
    has tests "\b$program\b"
  done
}

# These two keep a topology in /var/cache, where a test has no business.
# shellcheck disable=SC2016 # These are Perl's variables.
with_own_cache() { perl -MIBswcountlimits -e '$IBswcountlimits::cache_dir = "."; do($0 = shift); die $@ if $@' "$(command -v "$1")" "${@:2}"; }

case_the_smaller_diags_and_their_scripts() {
  on_fabric --fabric "$small" --sm
  same "the lists" "$(ibhosts | grep -c '^Ca.*"host') $(ibswitches | grep -c '^Switch') $(ibnodes | wc -l)" '4 4 8'
  has <(madbind run --fabric $'Rt 1 "gate"\n[1] "a"\nCa 1 "a"\n[1] "gate"' -- ibrouters) '^Rt.*"gate"'
  has <(smpdump -D 0,1 0x10) '^6c65 6166 3100 '
  dump_lfts >tables 2>/dev/null
  same dump_lfts "$(grep -c '^8 valid lids dumped' tables)" 4
  same dump_mfts "$(dump_mfts 2>/dev/null | grep -c 'valid mlids dumped')" 4
  ibnetdiscover --cache cache >/dev/null
  has <(check_lft_balance -l tables -i cache -v) "^Switch Port Usage: leaf1, $leaf1_guid"
  ibcacheedit --switchguid "$leaf1_guid:0x77" cache edited
  has <(ibnetdiscover --load-cache edited) '"S-0000000000000077".*"leaf1"'
  has <(with_own_cache ibfindnodesusing -R "$leaf1_guid" 3) '"leaf1".*==>>.*spine'
  madbind run --node host4 -- ibsysstat -S &
  eventually ibsysstat -t 100 "$(lid_of host4)" ping >out
  has out 'sysstat ping succeeded'
  same "ibidsverify on a sound fabric" "$(with_own_cache ibidsverify -R)" ''
  kill -STOP "$(sm_pid)"
  ibportstate -D 0,1,2 1 lid 1 >/dev/null
  has <(with_own_cache ibidsverify -R) '^LID 1 already defined'
}

case_port_info_extended_and_the_led() {
  on_fabric --fabric "$small" --up
  same "the modes" "$(smpquery -D portinfoextended 0,1 1 | grep -E 'Active|EDR' | tr -d . | xargs)" \
    'FECModeActive:2 EDRFECModeSupported:0x0007 EDRFECModeEnabled:0x0007'
  has <(smpquery -D portinfo 0) IsLedInfoSupported
  has <(smpdump -D 0,1 0x31) '^SMP status: 0x8000$'
}

# fields_of PATTERN COMMAND...
fields_of() { "${@:2}" | grep -E "^($1):" | tr -d . | xargs; }

case_the_congestion_agent_keeps_what_is_set() {
  cat >opensm.conf <<CONF
congestion_control TRUE
cc_sw_cong_setting_control_map 0x14
cc_sw_cong_setting_threshold 0x9
cc_sw_cong_setting_marking_rate 33
cc_ca_cong_setting_control_map 0x1
cc_ca_cong_setting_ccti_timer 0 150
cc_cct 0:1,1:2,2:3
CONF
  on_fabric --fabric "$small" --sm --sm-log sm.log --sm-arg '-F opensm.conf'
  local leaf host
  leaf=$(lid_of leaf2) host=$(lid_of host4)
  lacks sm.log 'ERR '
  same "opensm's for a switch" "$(fields_of 'Threshold|Marking_Rate' ibccquery SS "$leaf")" 'Threshold:0x09 Marking_Rate:33'
  same "its timer" "$(ibccquery CS "$host" | field CCTI_Timer)" 150
  has <(ibccquery CT "$host") '^CCT_Multiplier:\.*3$'
  ibccconfig SS "$leaf" 0x10 0 0 1 1 1 0:1 77
  same "one field changed" "$(fields_of 'Threshold|Marking_Rate' ibccquery SS "$leaf")" 'Threshold:0x09 Marking_Rate:77'
  ibccconfig SP "$leaf" 3 1 0 5 4 55
  same "a port" "$(ibccquery SP "$leaf" 3 | field Cong_Parm_Marking_Rate) $(ibccquery SP "$leaf" 2 | field Valid)" '55 0'
  same "the kinds of log" "$(ibccquery CL "$leaf" | field LogType) $(ibccquery CL "$host" | field LogType)" '1 2'
  same "the table's blocks" "$(ibccquery CI "$host" | field ControlTableCap)" 2
  ibccconfig CK "$host" 0x1234 1 0 0
  exits 255 ibccquery -t 10 CK "$host"
  (($(ibccquery -c 0x1234 CK "$host" | field CC_KeyViolations) > 0)) || fail "the wrong key was not counted"
}

case_ibutils() {
  on_fabric --fabric "$small" --sm
  exits 0 ibdiagnet -o "$PWD" -wt plan.topo
  has out '8 nodes \(4 Switches & 4 CA-s\) discovered'
  has out 'No bad link were found'
  has <(ibdmchk -s ibdiagnet.lst -f ibdiagnet.fdbs -m ibdiagnet.mcfdbs) 'Scanned:12 CA to CA paths'
  has <(IBDM_IBNL_PATH=ibdiag_ibnl ibdmtr -t plan.topo -s S0200000001000002/U1 -p 1 -d 0,1,2) 'TO +Host:S0200000001000004'
  # shellcheck disable=SC2016 # It is Tcl's variable.
  echo 'set f [new_IBFabric]; IBFabric_parseSubnetLinks $f ibdiagnet.lst' >parse.tcl
  has <(ibdmsh parse.tcl) 'Defined 8/8 systems/nodes'
  echo 'ibis_init; puts [ibis_get_local_ports_info]; exit' >ports.tcl
  has <(ibis ports.tcl) '0x0200000001000003 0x0001 ACTIVE 1'

  iblinkinfo >links
  ibnetdiscover --cache cache >/dev/null
  ibswitches >switches
  dump_fts >tables
  madbind discover --json >found.json
  exits 0 madbind discover --diff ibdiagnet.lst
  exits 0 madbind audit --saved ibdiagnet.lst --tables ibdiagnet.fdbs --tables ibdiagnet.mcfdbs
  lacks err 'not checked: .*routes'
  local file format
  while read -r file format; do
    exits 1 madbind run --fabric "$file" -- true
    has err "^madbind: $file:1: .*$format.* instead"
  done <<'CASES'
links iblinkinfo
plan.topo an ibdm topology
cache a cache of ibnetdiscover
switches ibswitches
tables forwarding tables
found.json JSON of madbind discover
CASES
}

case_a_program_needs_no_libibumad() {
  exits 0 madbind run --fabric "$small" -- python3 "$source_dir/test/interop/bare_umad.py" sim0
  diff "$source_dir/test/interop/bare_umad.txt" out
}

run_case "$1"
