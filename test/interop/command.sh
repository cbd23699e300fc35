#!/bin/bash
# The madbind command, as a script sees it.
# shellcheck disable=SC2016 # The commands in single quotes are for the shell inside the run.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq

alive() { kill -0 "$1" 2>/dev/null && [[ $(ps -o stat= -p "$1") != Z* ]]; }
dead() { ! alive "$1"; }

case_run_passes_on_the_exit_code_input_and_output_and_adds_nothing() {
  exits 7 madbind run --sm -- sh -c 'cat; echo "$1" >&2; exit 7' sh '--loss two words' <<<typed
  same stdout "$(cat out)" typed
  same stderr "$(cat err)" '--loss two words'
  exits 137 madbind run -- sh -c 'kill -9 $$'
  exits 127 madbind run -- no-such-program
  has err 'cannot run "no-such-program"'
}

case_run_adds_to_the_callers_library_path() {
  LD_LIBRARY_PATH=/mine LD_PRELOAD=libm.so.6 exits 0 madbind run -- sh -c 'echo "$LD_LIBRARY_PATH $LD_PRELOAD"'
  has out '/lib/madbind/osmvendor:.*/mine .*libm.so.6'
}

case_run_finds_system_programs_that_a_users_path_lacks() {
  needs ibaddr
  exits 0 env "PATH=$MADBIND_BUILD/bin:/usr/bin" madbind run -- ibaddr
  has out '^GID fe80::'
}

case_servers_under_nohup_outlive_a_hangup() {
  nohup madbind sim --name "nohup-$$" --sm >fabric &
  eventually grep -qsx ready fabric
  nohup madbind run --attach "nohup-$$" -- sh -c 'echo $$ >pid; exec madbind echo --serve' >server &
  eventually grep -qsx ready server
  kill -HUP %1 %2 "$(<pid)"
  exits 0 madbind run --attach "nohup-$$" --node host2 -- madbind echo 1
}

case_run_passes_signals_on() {
  madbind run -- sh -c 'trap "exit 9" TERM; touch ready; while :; do sleep 0.05; done' &
  eventually test -e ready
  kill $!
  exits 9 wait $!
}

case_run_leaves_no_process_or_file_behind() {
  exits 0 madbind run --sm -- sh -c 'pgrep -P $PPID -x opensm >sm; (trap "" TERM; exec setsid sleep 600) & echo $! >daemon'
  if alive "$(<sm)" || alive "$(<daemon)"; then fail "a process is left"; fi
  has sm '^[0-9]+$'
  same "what is left in TMPDIR" "$(ls -A tmp)" ""

  madbind run --sm -- sh -c 'pgrep -P $PPID -x opensm >sm; echo $$ >command.new; mv command.new command; exec sleep 600' &
  eventually test -e command
  kill -9 $!
  eventually dead "$(cat sm)"
  eventually dead "$(cat command)"
}

case_a_nested_run_joins_the_enclosing_fabric_at_its_own_node() {
  exits 0 madbind run --fabric fat-tree:5 --sm -- madbind run --node 0x020000000100000a -- madbind sa nodes --json --port 0x020000000100000b
  same "the number of hosts" "$(jq 'map(select(.type == "ca")) | length' out)" 5
  exits 1 madbind run --fabric fat-tree:5 -- madbind run --node host6 -- true
  has err 'no node with the name, description or GUID "host6"'
}

case_an_embedded_fabric_serves_one_process() {
  exits 0 madbind run --embedded -- sh -c 'opensm -o -f first.log; madbind sa nodes || true'
  has first.log 'SUBNET UP'
  has err 'embedded in process [0-9]+, and no other can attach'
}

case_wrong_usage_exits_2_and_says_why() {
  local arguments pattern
  while IFS='|' read -r arguments pattern; do
    read -ra words <<<"$arguments"
    exits 2 madbind "${words[@]}" </dev/null
    has err "$pattern"
    same stdout "$(cat out)" ""
  done <<'CASES'
|subcommand is required
frobnicate|"frobnicate" was not expected
run|goes after --
run true|goes after --
run --embedded --sm -- true|leave one of them out
run --loss 2 -- true|probability from 0 to 1
run --loss nan -- true|probability from 0 to 1
run --loss 2% -- true|probability from 0 to 1
run --seed -1 -- true|whole number
run --sm-log file -- true|requires --sm
run -- madbind run --loss 0.1 -- true|add --fabric
sa|subcommand is required
sa nodes --timeout 0|whole number from 1
sa nodes --transport pigeon|--transport takes
sa paths --slid 65536|whole number from 0 to 65535
run --transport umad --sm -- true|do not apply
run --fabric fat-tree:4 --attach lab -- true|leave one of them out
sim|--name is required
run --up --sm -- true|excludes
run --time-scale 0 -- true|whole number from 1 to 1000
run -- madbind run --up -- true|add --fabric
run --time-scale 2 -- madbind run --fabric fat-tree:4 --time-scale 2 -- true|fast already
wait --timeout soon|whole number
run -- madbind fault device leaf1|give at least one of
fault unlink|NODE is required
fault unlink leaf1 0|whole number from 1
fault link leaf1 1 leaf2|PEER_PORT is required
fault guid host1 zero|a GUID, such as
fault loss 1 --method 256|whole number from 0 to 255
fault loss 1 --count 0|whole number from 1
fault loss 1.5|a probability from 0 to 1
fault loss 0.1 --port 1|requires --node
fault delay soon|a time of up to an hour
fault counter leaf1 1 errors 5|one of symbol_errors
echo|either --serve or
echo --serve 7|either --serve or
echo host7|unicast LID or a GID
echo 7 --size 2000000000|under 1 GiB
CASES
}

case_failures_exit_1_and_name_the_way_out() {
  exits 1 madbind sa nodes --transport sim
  has err 'madbind run'
  exits 1 madbind run -- madbind sa nodes
  has err 'subnet manager.*--sm'
  exits 1 madbind run --sm --loss 1 -- madbind sa nodes --timeout 5 --retries 2
  has err 'SubnAdmGetTable\(NodeRecord\) to LID 1: no reply after 3 tries'
  MADBIND_LIMITS=reply_bytes=1K exits 1 madbind run --sm -- madbind sa nodes
  has err 'too large.*reply_bytes'
  exits 1 madbind run --sm -- sh -c 'madbind sa nodes >/dev/full'
  has err 'cannot write the output'
  exits 1 madbind run --sm --sm-arg --no-such-option -- true
  has err 'opensm.*no-such-option'
  printf 'Switch 8 "a"\n[1] "b"[1]\n' >broken.topo
  exits 1 madbind run --fabric broken.topo -- true
  has err 'broken.topo:2: the peer "b" is not defined'
}

case_options_reach_opensm() {
  exits 0 madbind run --sm --sm-arg -l --sm-arg 2 --sm-arg '-R dor' --sm-arg=--reassign_lids --sm-log sm.log -- madbind sa nodes --json
  same "the host LIDs that are not multiples of 4" "$(jq 'map(select(.type == "ca" and .lid % 4 != 0)) | length' out)" 0
  has sm.log 'SUBNET UP'
  has sm.log 'dor tables configured'
}

case_sa_paths_filters_by_lid() {
  exits 0 madbind run --sm -- madbind sa paths --slid 1 --dlid 0x2 --json
  same "the path" "$(jq -c 'map([.slid, .dlid, .sgid, .mtu, .rate_gbps])' out)" '[[1,2,"fe80::200:0:100:3",4096,100]]'
}

case_echo_carries_any_size_by_lid_or_gid_and_ports_lists_the_port() {
  cat >script <<'SCRIPT'
madbind ports --json >ports
madbind run --node host2 -- madbind echo --serve >ready 2>hint &
until grep -qsx ready ready; do sleep 0.05; done
for size in 0 216 217 3000000; do $(sed 's/.*test it with: //' hint) --size $size --timeout 100 --retries 8; done
madbind echo fe80::200:0:100:5 --timeout 100 --retries 8
$(sed 's/.*test it with: //; q' hint) --negotiate --size 3000000 >negotiated
madbind echo 1 --timeout 100 --retries 8 || echo refused
SCRIPT
  exits 0 madbind run --sm --loss 0.03 -- sh -e script
  same "the port" "$(jq -c '.[] | [.transport, .state, .lid, .usable, .problem]' ports)" '["sim","active",1,true,null]'
  same "the sizes" "$(awk '{ printf "%s ", $1 }' out)" '0 216 217 3000000 64 refused '
  has err 'LID 1 refused with status 0x000c'
  has negotiated '^the link has moved to verbs; rc failed here: a simulated fabric has no reliable connections$'
  has negotiated '^3000000 bytes to LID [0-9]+ QP [0-9]+ and back'
}

case_a_description_stays_text() {
  printf 'Hca 1 "a" # "say "hi" \\ \033[2J \377"\n[1] "b"[1]\n\nHca 1 "b"\n[1] "a"[1]\n' >odd.topo
  exits 0 madbind run --fabric odd.topo --sm -- sh -c 'madbind sa nodes --json >json; madbind sa nodes'
  same description "$(jq -ac '.[0].description' json)" '"say \"hi\" \\ \u001b[2J \ufffd"'
  has out 'say "hi" \\ \\x1b\[2J \\xff$'
}

run_case "$1"
