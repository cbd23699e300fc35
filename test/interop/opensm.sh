#!/bin/bash
# Debian's unmodified opensm and osmtest on the drop-in libosmvendor.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm osmtest jq

case_osmtest_records_the_fabric_and_passes_every_flow() {
  exits 0 run --fabric fat-tree:36 --sm --sm-log sm.log -- sh -c \
    'osmtest -f c -i inventory >create.out 2>&1 && cp sm.log bring-up.log && osmtest -f a -i inventory >all.out 2>&1'
  same nodes "$(grep -c '^DEFINE_NODE' inventory)" 48
  same links "$(grep -c '^DEFINE_LINK' inventory)" 144
  same ports "$(grep -c '^DEFINE_PORT' inventory)" 192
  same paths "$(grep -c '^DEFINE_PATH' inventory)" 2304
  has all.out 'TEST "All Validations" PASS'
  has all.out 'madbind: class 0x03 is bound'
  has sm.log 'madbind: class 0x81 is bound'
  lacks bring-up.log 'ERR '
}

case_a_table_is_the_same_with_and_without_loss() {
  exits 0 run --fabric fat-tree:72 --sm --node host72 -- madbind sa paths --json
  mv out clean
  same paths "$(jq length clean)" $((90 * 90))
  exits 0 run --fabric fat-tree:72 --sm --node host72 --loss 0.1 --seed 3 -- madbind sa paths --json --timeout 300 --retries 8
  cmp clean out
  has err '^madbind: dropped [1-9][0-9]+ of [0-9]+ packets'
}

case_it_brings_up_an_embedded_fabric_and_exits_cleanly() {
  exits 0 run --fabric fat-tree:648 --embedded -- opensm -o -f sm.log
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_it_brings_up_each_generated_shape() {
  local spec nodes
  for spec in fat-tree:16,radix=4=36 dragonfly+:5=120 torus:4x3x2,hosts=2=72; do
    nodes=${spec##*=}
    exits 0 run --fabric "${spec%=*}" --sm --sm-log sm.log -- madbind sa nodes --json
    same "the nodes of $spec" "$(jq length out)" "$nodes"
    lacks sm.log 'ERR '
  done
}

case_it_needs_no_pacing_and_no_callbacks_inside_send() {
  MADBIND_CALLBACKS=background exits 0 run --fabric fat-tree:648 --embedded -- opensm -o -f background.log
  exits 0 run --fabric fat-tree:648 -- opensm -o --maxsmps 0 -f unpaced.log
  for log in background.log unpaced.log; do
    has $log 'SUBNET UP'
    lacks $log 'ERR '
  done
}

case_it_brings_up_a_fabric_that_loses_packets() {
  exits 0 run --loss 0.01 -- opensm -o -t 20 --retries 8 -f sm.log
  has sm.log 'SUBNET UP'
  has err 'dropped [1-9]'
}

case_a_timeout_is_logged_with_its_real_route() {
  run --loss 0.4 -- opensm -t 5 -d2 -f sm.log >out 2>&1 &
  eventually grep -qsE 'ERR 5411: Subn(Get|Set)\([A-Za-z_]+.*\) to route 0,1.*: no reply after 4 tries' sm.log
}

run_case "$1"
