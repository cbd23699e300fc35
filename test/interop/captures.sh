#!/bin/bash
# Captures leak no key, and under OpenSM they neither fill a disk nor lose the last run.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm saquery tshark

packets_in() { tshark -r "$1" -T fields -e frame.number 2>/dev/null | wc -l; }

case_no_capture_has_a_key_or_can_be_read_by_others() {
  umask 022
  printf 'm_key 0x4d4b45594d4b4559\nm_key_protection_level 2\nsm_key 0x534b4559534b4559\nsa_key 0x414b4559414b4559\n' >conf
  touch fabric.pcap
  MADBIND_CAPTURE=$PWD/sm.pcap exits 0 run --capture fabric.pcap --sm --sm-arg '-F conf' -- bash -ec '
    unset MADBIND_CAPTURE
    saquery --smkey 0x414b4559414b4559 -K PIR
    saquery --smkey 0x414b4559414b4559 SMIR
    smpquery -t 50 -y 0x574b4559574b4559 portinfo 5 || true
    madbind discover --m-key 0x4d4b45594d4b4559 --capture tool.pcap'
  has out 'Mkey:\.+0x4d4b45594d4b4559'
  local capture
  for capture in sm.pcap fabric.pcap tool.pcap; do
    (($(packets_in $capture) > 500)) || fail "$capture is nearly empty"
    same "the keys in $capture" "$(grep -aoE '[MSAW]KEY' $capture | sort -u)" ""
    same "the mode of $capture" "$(stat -c %a $capture)" 600
  done
}

case_under_opensm_it_keeps_the_latest_packets_and_those_of_the_run_before() {
  export MADBIND_CAPTURE=$PWD/c.pcap
  exits 0 run -- opensm -o -f sm.log
  cp c.pcap whole
  MADBIND_LIMITS=capture_bytes=100K exits 0 run -- opensm -o -f sm.log
  cmp whole c.pcap.previous
  local bytes
  bytes=$(cat c.pcap c.pcap.older | wc -c)
  ((bytes > 50 * 1024 && bytes <= 100 * 1024)) || fail "the capture has $bytes bytes"
  exits 0 tshark -r c.pcap.older
  has out 'SubnSet\(PortInfo\)'

  cat c.pcap c.pcap.older >bounded
  exits 0 run -- opensm -o -f sm.log
  cat c.pcap.previous c.pcap.previous.older | cmp - bounded
  [[ ! -e c.pcap.older ]] || fail "a file of the run before is taken for this run's"
}

case_a_capture_that_cannot_be_written_does_not_keep_opensm_from_starting() {
  mkfifo unread
  local path
  for path in missing/c.pcap unread /dev/full .; do
    rm -f sm.log
    MADBIND_CAPTURE=$path exits 0 run -- opensm -o -f sm.log
    has sm.log 'SUBNET UP'
    has sm.log 'madbind: cannot write the capture .*; going on without one'
  done
}

run_case "$1"
