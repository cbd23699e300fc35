#!/bin/bash
# What an operator gets from stock opensm on the drop-in with no change to its setup, and what its log and metrics show.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm saquery sminfo jq prometheus-node-exporter python3

ups() { grep -c 'SUBNET UP' sm.log || true; }
has_swept() { (($(ups) >= $1)); }

# start_opensm OPTION...: sets sm.
start_opensm() {
  : >sm.log
  opensm -d 2 -f sm.log "$@" >/dev/null &
  sm=$!
}

# metric SERIES-PATTERN: its value in opensm.prom.
metric() { awk -v series="^madbind_$1" '$0 ~ series { print $NF }' opensm.prom 2>/dev/null || true; }
metric_is() { [[ $(metric "$1") == "$2" ]]; }

case_the_wide_window_is_in_use_also_after_a_rescan_of_the_config() {
  on_fabric --fabric fat-tree:648
  MADBIND_METRICS=opensm.prom start_opensm -t 60000
  eventually has_swept 1
  same "our first line" "$(grep -om 1 'madbind: .*' sm.log)" "madbind: version $(madbind --version | cut -d ' ' -f 2)"
  madbind fault delay 1000s --node spine1 --attribute 0x15 --skip 2
  kill -HUP "$sm"
  many_are_pending() { (($(metric requests_pending) + 0 > 16)); }
  eventually many_are_pending
  kill -KILL "$sm"
}

# errors_on_sigterm RUN-OPTION
errors_on_sigterm() {
  rm -f sm.log guid2* neighbors
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 run --fabric fat-tree:144 "$1" -- bash -ec 'madbind fault service-time 5ms
    opensm -d 2 -t 5000 -f sm.log >/dev/null &
    until (($(madbind status --json | jq .smps) > 600)); do sleep 0.02; done
    kill $! && wait $!'
  has sm.log 'Exiting SM'
  lacks sm.log 'SUBNET UP'
  grep -c 'ERR ' sm.log || true
}

case_sigterm_in_mid_sweep_logs_no_more_errors_than_on_the_stock_library() {
  local stock ours
  stock=$(errors_on_sigterm --keep-osmvendor)
  ours=$(errors_on_sigterm --seed=1)
  has sm.log widened
  ((ours <= stock)) || fail "$ours errors, and $stock on the stock library: $(grep -m 5 'ERR ' sm.log)"
}

# The SA's tables stand still while the file "stall" exists, so no part of this depends on the machine's speed.
case_a_host_that_floods_the_sa_is_named_and_shuts_nobody_out() {
  printf 'Switch 4 "leaf"\n[1] "manager"[1]\n[2] "flooder"[1]\n[3] "modest"[1]\n\n' >tree
  printf 'Hca 1 "%s"%s\n[1] "leaf"[%s]\n\n' manager '' 1 flooder ' # "gpu\7 {a="b}"' 2 modest '' 3 >>tree
  on_fabric --fabric tree --node manager
  mkdir textfiles
  LD_PRELOAD="$MADBIND_BUILD/test/libslow_sa.so ${LD_PRELOAD:-}" SA_THREADS=3 SA_CAPACITY=10000 SA_STALLS=tables \
    MADBIND_METRICS=opensm.prom start_opensm
  prometheus-node-exporter --collector.disable-defaults --collector.textfile --collector.textfile.directory textfiles \
    --web.listen-address 127.0.0.1:0 2>exporter.log &
  eventually has_swept 1
  local flooder
  flooder=$(lid_of flooder)
  touch stall
  echo 0 >start
  MADBIND_NODE=flooder "$MADBIND_BUILD/test/sa_asker" start 100 0 4 table >/dev/null &
  local asker=$!
  eventually grep -q 'the SA is overloaded' sm.log
  has sm.log "Busiest in the last few seconds: \"gpu.*\" LID $flooder: [0-9]+ queries, mostly SubnAdmGetTable\(PathRecord\)"
  exits 0 madbind run --node modest -- saquery -t 20000 -c
  has out 'Class version'
  exits 0 madbind run --node modest -- sminfo -t 20000
  has out SMINFO_MASTER
  eventually metric_is sa_overloaded 1
  same "the queries that it holds" "$(metric sa_queries_held)" 2

  eventually grep -qs 'Listening on' exporter.log
  cp opensm.prom textfiles # A copy, since the series may change between the scrape and the count.
  scrape exporter.log >scraped
  has scraped '^node_textfile_scrape_error 0'
  same "the series that node_exporter has" "$(grep -c ^madbind_ scraped)" "$(grep -c ^madbind_ textfiles/opensm.prom)"
  has scraped "^madbind_sa_top_peer_queries_per_second\{attribute=\"PathRecord\",description=\"gpu.*method=\"GetTable\",peer=\"$flooder\""
  has scraped '^madbind_sa_requests_total\{attribute="PathRecord",method="GetTable".* [1-9]'
  has scraped '^madbind_last_sweep_smps\{kind="heavy"\} [1-9][0-9]'

  kill "$asker"
  rm stall
  eventually grep -qE "overload has ended after .* [1-9][0-9]* repeats folded" sm.log
  same "the overloads" "$(grep -c 'the SA is overloaded' sm.log)" 1
  lacks sm.log 'ERR '
}

case_with_admission_off_opensm_gets_every_query_at_once() {
  on_fabric --fabric fat-tree:2
  LD_PRELOAD="$MADBIND_BUILD/test/libslow_sa.so ${LD_PRELOAD:-}" SA_THREADS=2 SA_CAPACITY=10000 MADBIND_ADMISSION=0 start_opensm
  eventually has_swept 1
  has sm.log 'the SA gets every query at once'
  touch stall
  echo 0 >start
  MADBIND_NODE=host2 "$MADBIND_BUILD/test/sa_asker" start 100 0 2 path >/dev/null &
  has_many() { (($(od -An -N8 -td8 counts) > 100)); }
  eventually has_many
  kill -KILL "$sm" $!
}

case_metrics_have_the_sweep_and_its_slow_and_lossy_devices() {
  MADBIND_METRICS=opensm.prom exits 0 run --fabric fat-tree:72 -- sh -ec 'madbind fault service-time 20ms --node spine2
    madbind fault loss 1 --node leaf3 --attribute 0x19 --count 1
    opensm -o -f sm.log >/dev/null'
  has opensm.prom '^madbind_slow_device_reply_seconds\{.*description="spine2"\} 0.0[2-9]'
  (($(metric retries_total) > 0)) || fail "no retry is counted"
  same "the sweeps" "$(metric 'sweeps_total.kind="heavy"')" 1
  same "its SMPs" "$(metric last_sweep_smps)" "$(metric requests_total)"
  awk "BEGIN { exit !($(metric last_sweep_duration_seconds) > 0.2) }" || fail "the sweep is quicker than its slow switch"
  same "the slow devices" "$(grep -c ^madbind_slow_device opensm.prom)" 5
}

case_light_sweeps_are_told_from_heavy_ones() {
  on_fabric --fabric fat-tree:36
  MADBIND_METRICS=opensm.prom start_opensm -s 2
  eventually metric_is 'last_sweep_smps.kind="light"' 12
  (($(metric 'last_sweep_smps.kind="heavy"') > 500)) || fail "the heavy sweep is lost: $(grep sweep opensm.prom)"
}

case_a_full_disk_keeps_the_old_metrics_and_harms_nothing() {
  on_fabric
  cc -shared -fPIC -o full.so -x c - <<<'#include <errno.h>
    #include <unistd.h>
    int fsync(int file) { errno = ENOSPC; return access("full", F_OK) == 0 ? -1 : 0; }'
  mkdir textfiles
  echo old >textfiles/opensm.prom
  touch full
  LD_PRELOAD="$PWD/full.so ${LD_PRELOAD:-}" MADBIND_METRICS=textfiles/opensm.prom start_opensm
  eventually has_swept 1
  eventually grep -q 'MADBIND_METRICS: cannot write textfiles/opensm.prom: No space left' sm.log
  same "the file" "$(<textfiles/opensm.prom)" old
  rm full
  kill "$sm"
  wait "$sm"
  has sm.log 'opensm.prom is written again'
  same "the complaints" "$(grep -c 'cannot write' sm.log)" 1
  same "the files" "$(ls textfiles)" opensm.prom
  has textfiles/opensm.prom '^madbind_build_info'
}

run_case "$1"
