#!/bin/bash
# How the command behaves towards the processes, pipes and memory around it.
# shellcheck source=test/interop/common.sh
# shellcheck disable=SC2016 # Some quoted text is for another shell.
source "$(dirname "$0")/common.sh"
needs opensm dot gzip jq pgrep time xmllint
small=fat-tree:4,radix=4

has_ended() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }
is_empty() { [[ -z $(ls -A "$1") ]]; }

case_a_process_that_run_has_inherited_is_left_alone() {
  # It waits until run has ended, so that nothing but being spared can save it.
  bash -c 'exec madbind run -- seq 1000 > >(until [ -e go ]; do sleep 0.05; done; gzip >part && mv part out.gz)'
  touch go
  eventually test -e out.gz
  same "the lines" "$(zcat out.gz | wc -l)" 1000
}

case_a_process_that_has_lost_its_mark_still_ends_with_the_run() {
  madbind run -- bash -c 'ulimit -x unlimited; sleep 1000 & echo $! >stray'
  has_ended "$(<stray)" || fail "it is still running"
}

case_a_killed_run_leaves_nothing_behind() {
  local signal run
  for signal in KILL XCPU RTMIN; do
    rm -f stray
    madbind run --fabric "$small" --sm -- sh -c 'ibstatus >/dev/null; (setsid env -i sleep 1000 & echo $! >part); mv part stray; sleep 1000' &
    run=$!
    eventually test -e stray
    kill "-$signal" $run
    eventually has_ended "$(<stray)"
    eventually is_empty "$TMPDIR"
  done
}

case_a_crash_of_opensm_fails_the_run_and_an_end_on_purpose_does_not() {
  export -f sm_pid
  ulimit -c 0
  exits 1 madbind run --fabric "$small" --sm -- bash -c 'kill -SEGV "$(sm_pid)"'
  has err 'opensm has crashed with SIGSEGV'
  exits 7 madbind run --fabric "$small" --sm -- bash -c 'kill -ABRT "$(sm_pid)"; exit 7'
  exits 0 madbind run --fabric "$small" --sm -- bash -c 'kill -KILL "$(sm_pid)"'
  exits 0 madbind run --fabric "$small" --sm -- bash -c 'kill -TERM "$(sm_pid)"'
  same "what is said" "$(<err)" ''
}

case_a_subnet_that_opensm_cannot_bring_up_is_explained() {
  exits 1 madbind run --fabric $'Hca 1 "host"\n[1] "wide"\nSwitch 255 "wide"\n[1] "host"' --sm -- true
  has err '255 ports, such as "wide"'
  exits 1 madbind run --fabric fat-tree:400 --sm --sm-arg '-l 7' -- true
  has err 'opensm has run out of LIDs'
  madbind run --fabric fat-tree:50000 --sm -- true 2>err &
  eventually grep -q '54155 ports need a LID' err
  kill $!
  wait $! || true
}

case_a_captures_reader_holds_up_nothing_and_loses_nothing_unnoticed() {
  mkfifo pipe
  exec 3<>pipe
  exits 1 madbind run --fabric fat-tree:648 --capture pipe -- sh -c 'madbind discover | grep -c ^Ca' 3>&-
  same "the hosts found meanwhile" "$(<out)" 648
  has err 'the capture is incomplete: its reader did not keep up'
  # Some 150 MB of packets, of which only the bound is kept.
  exits 1 time -f %M -o peak madbind run --fabric fat-tree:648 --capture pipe -- sh -c 'for _ in $(seq 50); do madbind discover; done >/dev/null' 3>&-
  has err 'its reader did not keep up'
  (($(tail -n 1 peak) < 100000)) || fail "the run took $(tail -n 1 peak) KiB"
  exec 3>&-
  local embedded
  for embedded in '' --embedded; do
    madbind run $embedded --capture plain.pcap -- madbind discover --timeout 60000 >/dev/null
    (until [[ -s walk ]]; do sleep 0.01; done && cat) <pipe >late.pcap &
    madbind run $embedded --capture pipe -- madbind discover --timeout 60000 >walk
    wait
    rm walk
    same "the bytes for a late reader" "$(wc -c <late.pcap)" "$(wc -c <plain.pcap)"
  done
  head -c 100 pipe >/dev/null &
  exits 1 madbind run --fabric fat-tree:648 -- madbind discover --capture pipe
  has err 'the capture is incomplete: Broken pipe'
  exits 1 madbind run -- bash -c 'trap "" XFSZ; ulimit -f 8; madbind discover --capture cut.pcap >/dev/null'
  has err 'the capture is incomplete: File too large'
}

case_output_that_cannot_be_written_is_a_failure() {
  exits 1 sh -c 'madbind --help >/dev/full'
  exits 1 sh -c 'madbind --version >&-'
  exits 1 sh -c 'madbind run -- madbind ports >&-'
  madbind run -- sh -c 'readlink "/proc/$PPID/fd/0" "/proc/$PPID/fd/1" >standard' >&- <&-
  same "the descriptors that were closed" "$(xargs <standard)" '/dev/null /dev/null'
}

case_text_that_xml_or_a_terminal_cannot_take_is_escaped() {
  printf 'Ca 1 "a" # "x\xef\xbf\xbf\xc2\x9b\xe2\x80\xae\xe2\x80\xa8\x7fy"\n[1] "s"\nSwitch 1 "s"\n[1] "a"\n' >odd.net
  madbind run --fabric odd.net -- madbind discover --dot | dot -Tsvg | xmllint --nonet --noout -
  exits 0 madbind run --fabric odd.net -- madbind discover --json
  has out '"x\\uffff\\u009b\\u202e\\u2028\\u007fy"'
}

case_a_fabric_too_large_for_the_memory_gets_an_error() {
  seq -f 'Switch 255 "s%.0f"' 20000 >large.net
  export MALLOC_ARENA_MAX=1
  (ulimit -v 700000 && exits 1 madbind run --fabric large.net -- true)
  has err 'large.net:[0-9]+: with [0-9]+ ports so far, the fabric is too large for the memory'
  (ulimit -v 700000 && exits 1 madbind run --up --fabric fat-tree:120000 -- true)
  has err 'a fabric of these [0-9]+ nodes needs [0-9]+ MB of memory'
  (ulimit -v 700000 && exits 0 madbind run -- sh -c '! madbind fault add large.net && madbind ports')
  has err 'needs [0-9]+ MB of memory|too large for the memory'
}

case_a_program_that_can_start_no_thread_gets_an_error() {
  # Root is exempt from the limit on processes, but not from a stack that does not fit.
  local starved='ulimit -v 3000000 -s 4000000 && exec "$@"'
  exits 255 madbind run -- bash -c "$starved" - smpquery -D nodeinfo 0
  has err 'libibumad cannot go on: Resource temporarily unavailable'
  # opensm itself gives up before it gets to the drop-in.
  exits 0 madbind run -- bash -c "$starved" - python3 -c 'import ctypes; print(ctypes.CDLL("libosmvendor.so.5").osm_vendor_new(None, 200))'
  same "the vendor" "$(<out)" 0
  has err '^madbind: Resource temporarily unavailable'
  exits 1 bash -c "$starved" - madbind run -- true
  has err 'cannot start a thread'
}

case_a_lack_of_descriptors_is_called_that() {
  on_fabric --up
  local limit command
  for command in 'madbind discover' 'madbind audit' 'madbind run --fabric fat-tree:4 -- true' ibnetdiscover 'opensm -o -f /dev/null'; do
    : >said
    # shellcheck disable=SC2086 # Several words.
    for limit in $(seq 4 14); do timeout 60 prlimit --nofile="$limit" $command >/dev/null 2>>said || true; done
    has said 'Too many open files'
    lacks said 'Bad file descriptor'
  done
}

run_case "$1"
