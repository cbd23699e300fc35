#!/bin/bash
# QP0 and LIDs, which soft-RoCE lacks, through the umad transport on Debian's ibsim.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs ibsim opensm
preload=$(echo /usr/lib/*/umad2sim/libumad2sim.so)
[[ -f $preload ]] || skip "libumad2sim0 is not installed"

# start_ibsim LEAVES HOSTS_PER_LEAF: a two-level fat tree, under a socket name of its own.
start_ibsim() {
  awk -v leaves="$1" -v half="$2" 'BEGIN {
    for (host = 0; host < leaves * half; host++)
      printf "Hca 1 \"host%d\"\n[1] \"leaf%d\"[%d]\n\n", host + 1, int(host / half) + 1, host % half + 1
    for (leaf = 1; leaf <= leaves; leaf++) {
      printf "Switch %d \"leaf%d\"\n", 2 * half, leaf
      for (p = 1; p <= half; p++) printf "[%d] \"host%d\"[1]\n[%d] \"spine%d\"[%d]\n", p, (leaf - 1) * half + p, half + p, p, leaf
      print ""
    }
    for (spine = 1; spine <= half; spine++) {
      printf "Switch %d \"spine%d\"\n", 2 * half, spine
      for (leaf = 1; leaf <= leaves; leaf++) printf "[%d] \"leaf%d\"[%d]\n", leaf, leaf, half + spine
      print ""
    }
  }' >net
  export IBSIM_SOCKNAME=madbind-test-$$
  ibsim -s -n net >ibsim.log 2>&1 &
  eventually grep -q "$IBSIM_SOCKNAME:ctl" /proc/net/unix
}

on_ibsim() { LD_PRELOAD=$preload "$@"; }

case_opensm_brings_up_648_hosts() {
  start_ibsim 36 18
  exits 0 on_ibsim madbind run --transport umad -- opensm -o -f sm.log
  has sm.log 'madbind: class 0x81 is bound .*ibsim0 port 1'
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
  same "the ports with a LID" "$(grep -c '^0x' guid2lid)" 702
}

case_smps_and_lids_work_with_stock_opensm_as_the_peer() {
  start_ibsim 2 2
  LD_PRELOAD=$preload opensm -d2 -f sm.log >/dev/null &
  eventually grep -qs 'SUBNET UP' sm.log
  SIM_HOST=host4 exits 0 on_ibsim "$MADBIND_BUILD/test/test_transports" --run_test=on_ibsim
  has err 'No errors detected'
}

run_case "$1"
