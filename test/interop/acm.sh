#!/bin/bash
# `madbind acm`, with Debian's unmodified ib_acme as its client.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ib_acme jq perl

# daemon N OPTION...: at hostN, named nodeN and 10.0.0.N, on the socket N.
daemon() {
  madbind run --node "host$1" -- madbind acm --socket "$PWD/$1" --name "node$1" --name "10.0.0.$1" "${@:2}" >"ready$1" &
  eventually grep -qsx ready "ready$1"
}
acme() { ib_acme -S "$PWD/2" "$@"; }
dlid_by_acme() { acme "$@" | sed -n 's/^ *dlid: //p'; }
counter() { acme -P col | sed -n "s/^$1 : //p"; }
dlid_is() { [[ $(madbind resolve --socket 2 --json "$1" | jq .dlid) == "$2" ]]; }

case_ib_acme_resolves_every_kind_and_reads_counters_and_endpoints() {
  on_fabric --sm
  daemon 2 --name fd00::2
  daemon 30 --name fd00::30
  local far
  far=$(lid_of host30)
  same "by name" "$(dlid_by_acme -f n -s node2 -d NODE30)" "$far"
  same "by IPv4" "$(dlid_by_acme -f i -d 10.0.0.30)" "$far"
  same "by IPv6" "$(dlid_by_acme -f i -s fd00::2 -d fd00::30)" "$far"
  same "by GID" "$(dlid_by_acme -f g -d fe80::200:0:100:3d)" "$far"
  has <(acme -f l -d "$far") 'dgid: fe80::200:0:100:3d'
  has <(acme -f n -s node2 -d node30 -v) 'SA verification: success'
  same "itself" "$(dlid_by_acme -f n -s node2 -d node2)" "$(lid_of host2)"
  has <(acme -f n -s node9 -d node30) 'Cannot assign requested address'
  same "the counters" "$(counter 'Resolve Count') $(counter 'Addr Query Count') $(counter 'Route Query Count')" '8 3 3'
  has <(acme -P all) '^[^,]*,0,8,0,3,'
  has <(acme -e) ',0x0200000001000004,1,0xffff,1,madbind,node2,10.0.0.2,fd00::2$'
  has <(madbind resolve --socket 2 --ask-sa node30) "^ +[0-9]+ +$far +fe80::200:0:100:5 +fe80::200:0:100:3d +0xffff +0 +4096 +100$"
  exits 1 madbind acm --socket 2
  has err 'another daemon is listening'
}

# clients PERL: runs that with client(), which connects, and ask(NAME), which is a request.
clients() {
  perl -MIO::Socket::UNIX -e 'sub client { IO::Socket::UNIX->new(Peer => "2") or die }
    sub ask { pack "CCx4SQLSx2a64", 1, 1, 88, 0, 2, 1, shift }
    sub status { my $c = shift; read($c, my $head, 16) == 16 or return "closed"; my ($status, $size) = unpack "x2Cx3S", $head; read $c, my $rest, $size - 16; $status }
    $| = 1; $SIG{PIPE} = "IGNORE";'"$1"
}

# shellcheck disable=SC2016 # These are Perl's variables.
case_askers_share_an_exchange_and_no_client_holds_up_another() {
  on_fabric --sm
  daemon 2 --timeout 600000
  daemon 30
  daemon 31
  eventually madbind resolve --socket 31 node30
  clients '@c = map { client } 1 .. 100; print { $c[$_] } ask("dead$_") for 0 .. 99;
    $deaf = client; $deaf->blocking(0); syswrite $deaf, ask("node2") x 100 for 1 .. 1000;
    $half = client; print $half "\1\1"; print "holding\n"; sleep' >holding &
  eventually grep -qs holding holding
  asks_are() { [[ $(counter 'Addr Query Count') == "$1" ]]; }
  eventually asks_are 100
  madbind fault delay 100ms --class 0x2c
  same "the answers" "$(clients '@c = map { client } 1 .. 1000; print $_ ask("node30") for @c; print scalar grep { status($_) eq "0" } @c')" 1000
  same "the exchanges" "$(counter 'Addr Query Count') $(counter 'Route Query Count')" '101 1'
  same "split and pipelined" "$(clients '$c = client; syswrite $c, $_ for split //, ask("node30") . ask("") . ask("node2"); print status($c) for 1 .. 3')" 090
  same "oversized and garbage" "$(clients 'for (pack("CCx4SQ", 1, 1, 600, 0), "GET / HTTP/1.1\r\n\r\n") {
    $c = client; print $c $_; print sysread($c, $reply, 99) == 16 ? unpack("x2C", $reply) : "?", status($c) }')" 2closed2closed
}

# shellcheck disable=SC2016 # These are Perl's variables.
case_a_flood_of_lookups_that_do_not_wait_takes_only_its_share() {
  on_fabric --sm
  daemon 2 --timeout 600000
  daemon 30
  clients '$c = client; for (1 .. 3000) { print $c pack "CCx4SQLSx2a64", 1, 1, 88, 0, 2 | 1 << 30, 1, "dead$_"; status($c) }'
  same "the exchanges" "$(counter 'Addr Query Count')" 1024
  eventually dlid_is node30 "$(lid_of host30)"
}

# shellcheck disable=SC2016 # These are Perl's variables.
case_one_process_cannot_take_all_connections() {
  on_fabric --sm
  (ulimit -n 200 && exec madbind run --node host2 -- madbind acm --socket 2 --name node2 >ready 2>log) &
  eventually grep -qsx ready ready
  clients '@c = map { client } 1 .. 300; print $_ ask("node2") for @c; print scalar(grep { status($_) eq "0" } @c), "\n"; sleep' >served &
  eventually test -s served
  same "those served" "$(<served)" 100
  dlid_is node2 "$(lid_of host2)"
  has log 'turned process [0-9]+ away'
}

case_a_port_with_no_cable_does_not_keep_the_others_from_being_ready() {
  on_fabric --fabric $'Hca 1 "sm"\n[1] "s"[1]\nHca 2 "dual"\n[2] "s"[2]\nSwitch 8 "s"\n[1] "sm"\n[2] "dual"[2]' --sm
  printf 'first sim0 1 default\nsecond sim0 2 default\n' >addresses
  madbind run --node dual -- madbind acm --socket 2 --addresses addresses >ready 2>log &
  eventually grep -qsx ready ready
  has log 'port 1 of sim0 is not Active'
  dlid_is 1 1
  madbind fault link dual 1 s 3
  madbind acm --socket 1 --name sm >/dev/null &
  eventually madbind resolve --socket 2 --source first sm
}

case_a_host_that_comes_back_with_a_new_lid_resolves_to_it() {
  on_fabric
  opensm -d2 -f first.log >/dev/null &
  local first=$!
  daemon 2
  daemon 30
  eventually dlid_is node30 "$(lid_of host30)"
  madbind fault unlink host30 1
  is_gone() { ! madbind resolve --socket 2 fe80::200:0:100:3d; }
  eventually is_gone
  kill -KILL $first
  wait $first || true
  madbind fault reset host30
  echo '0x020000000100003d 0x0300 0x0300' >guid2lid
  opensm -d2 -f second.log >/dev/null &
  eventually grep -qs 'SUBNET UP' second.log
  madbind fault relink host30 1
  eventually dlid_is node30 768
}

case_routes_can_come_from_the_group_and_a_partition_has_its_own_endpoint() {
  echo 'Default=0x7fff: ALL=full; Blue=0x0005: 0x0200000001000005=full, 0x020000000100003d=full;' >partitions
  on_fabric --sm --sm-arg "-P $PWD/partitions"
  printf '\xef\xbb\xbf# name device port pkey\r\nblue2\tsim0 1 0x8005\r\nplain2 sim0 1 default\r\n' >addresses
  daemon 2 --routes-from-group --addresses addresses
  echo 'blue30 sim0 1 8005' >addresses
  daemon 30 --routes-from-group --addresses addresses
  eventually madbind resolve --socket 2 --source blue2 blue30
  same "the path" "$(madbind resolve --socket 2 --source blue2 --json blue30 | jq -c '[.dlid, .pkey, .mtu, .rate_gbps]')" "[$(lid_of host30),\"0x8005\",4096,100]"
  same "the queries for routes" "$(counter 'Route Query Count')" 0
  exits 1 madbind resolve --socket 2 --source plain2 blue30
  has err 'nobody has that address'
}

case_files_answer_for_hosts_that_run_no_daemon() {
  on_fabric --sm
  printf 'quiet fe80::200:0:100:7\n10.9.9.9   fe80::200:0:100:9  # has no route here\n' >hosts
  cat >routes <<ROUTES
Channel Adapter 0x0200000001000005, base LID $(lid_of host2), "a: b, #c", port 1
0x0001 : UNREACHABLE
$(printf 0x%04x "$(lid_of host3)") : 7 : 3 : 6
Channel Adapter 0x0200000001000007, base LID $(lid_of host3), "host3", port 1
ROUTES
  daemon 2 --hosts hosts --routes routes
  same "the path from the file" "$(madbind resolve --socket 2 --json quiet | jq -c '[.sl, .mtu, .rate_gbps]')" '[7,1024,20]'
  dlid_is 10.9.9.9 "$(lid_of host4)"
  local option text message
  while IFS='|' read -r option text message; do
    printf '\n%b\n' "$text" >broken
    exits 1 madbind acm --socket other "$option" broken
    has err "broken:[23]: .*$message"
  done <<'CASES'
--hosts|lonely|a name or IP address, and a GID
--routes|0x0001 : 0 : 4 : 3|a heading
--routes|Switch 0x1, base LID 0xc001|a unicast LID
--addresses|a sim0 1 blue|a P_Key in hexadecimal
CASES
}

run_case "$1"
