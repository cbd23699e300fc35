#!/bin/bash
# infiniband.sh BUILD CASE: one boot's worth of tests inside ib-guest, where vib0, vib1 and vib2 are host1 to host3.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/inside.sh"
export OSM_CACHE_DIR=$PWD OSM_TMP_DIR=$PWD

# Blue has index 1 on host1 and index 2 on host2.
cat >partitions <<'END'
Default=0x7fff, ipoib: ALL=full;
Green=0x0003: 0x0200000001000005=full;
Blue=0x0005: 0x0200000001000003=full, 0x0200000001000005=full;
END

logged() { (eventually grep -qsE "$2" "$1") || has "$1" "$2"; }
port_file() { cat "/sys/class/infiniband/$1/ports/1/$2"; }

# is_master stock|ours LOG
is_master() {
  logged "$2" 'SUBNET UP'
  if [[ $1 == ours ]]; then has "$2" 'madbind: class 0x81 is bound'; else lacks "$2" madbind; fi
}

# bring_up stock|ours DEVICE LOG OPTION...
bring_up() {
  start_sm "$1" "$2" -P partitions -f "$3" "${@:4}"
  is_master "$1" "$3"
}

# What the stock tools see from vib1.
picture() {
  ibnetdiscover -C vib1 | records
  saquery -C vib1 -N
  saquery -C vib1 -g
  saquery -C vib1 --src-to-dst "$(($(port_file vib0 lid))):$(($(port_file vib1 lid) + 3))"
  smpquery -C vib1 -D pkeys 0
  ibroute -C vib1 -D 0,1
  ibroute -C vib1 -D -M 0,1
}

case_opensm() {
  local side
  for side in stock ours; do
    new_fabric
    rm -f guid2*
    bring_up $side vib0 $side.log --lmc 2
    picture >$side.picture
    lacks $side.log 'ERR '
    [[ $side == ours ]] || stop_sm "$sm"
  done
  same "the hosts" "$(grep -c 'node_type.*Channel Adapter' ours.picture)" 144
  has ours.picture 'lmc 2 "leaf1"'
  has ours.picture ' 0xffff 0x8003 0x8005 '
  diff stock.picture ours.picture
  python3 "$source_dir/test/interop/bare_umad.py" vib1 | diff "$source_dir/test/interop/bare_umad.txt" -
  stop_sm "$sm"
}

# Not with an LMC, with which osmtest fails on any library: its inventory lacks the further LIDs.
case_osmtest() {
  local on_vib1=(env "LD_LIBRARY_PATH=$MADBIND_BUILD/lib/madbind/osmvendor" osmtest -g 0x0200000001000005 -i inventory)
  bring_up ours vib0 osmtest.log
  exits 0 "${on_vib1[@]}" -f c
  exits 0 "${on_vib1[@]}" -f a
  has out 'TEST "All Validations" PASS'
  stop_sm "$sm"
}

# hand_over stock|ours DEVICE PRIORITY: the running SM gives way to a new one, which gets the subscriber from its file.
hand_over() {
  local old=$sm
  logged opensm-sa.dump InformInfo
  mv opensm-sa.dump "$3.db"
  cp conf "$3.conf"
  start_sm "$1" "$2" -P partitions -f "$3.log" -F "$3.conf" --sadb_file "$3.db"
  # OpenSM loses a handover that comes while it is still discovering, so it gets its priority only now.
  logged "$3.log" 'Entering STANDBY state'
  echo "sm_priority $3" >>"$3.conf"
  kill -HUP "$sm" "$old"
  is_master "$1" "$3.log"
  logged "$(($3 - 1)).log" 'Entering STANDBY state'
  stop_sm "$old"
}

case_managers() {
  printf 'sa_db_dump TRUE\ndump_files_dir %s\nsweep_interval 1\n' "$PWD" >conf
  bring_up stock vib0 1.log -F conf --priority 1
  madbind events --device vib1 --trap 65 --json >notices 2>first.err &
  local listeners=($!)
  subscriptions_are() { [[ $(saquery -C vib1 --smkey 1 IIR | grep -c InformInfoRecord) == "$1" ]]; }
  eventually subscriptions_are 1

  # A subscriber renews at each new SM. If its saved subscription did not match, it would have two.
  hand_over ours vib2 2
  madbind fault --attach guest unlink host4 1
  logged notices 'fe80::200:0:100:9'
  logged first.err 'subscribed again' # Or this SM might be gone before the subscriber has seen it.
  madbind events --device vib2 --trap 66 >/dev/null 2>second.err &
  listeners+=($!)
  eventually subscriptions_are 2
  hand_over stock vib0 3
  madbind fault --attach guest unlink host5 1
  logged notices 'fe80::200:0:100:b'
  both_renewed() { (($(grep -c 'subscribed again' first.err) >= 2)) && grep -q 'subscribed again' second.err; }
  eventually both_renewed
  subscriptions_are 2 || fail "a subscription was doubled or lost"
  same "the events" "$(wc -l <notices)" 2
  kill "${listeners[@]}"
  wait "${listeners[@]}" || true
  stop_sm "$sm"

  # The device goes, and comes back.
  bring_up ours vib0 removed.log -F conf
  vib remove vib0
  logged removed.log 'the device has gone'
  vib add vib0
  logged removed.log 'class 0x81 is bound again'
  madbind fault --attach guest relink host5 1
  has_host5() { saquery -C vib1 -N 2>/dev/null | grep -q host5; }
  eventually has_host5
  stop_sm "$sm"

  new_fabric
  case_osmtest
}

resolvers_know_each_other() {
  printf 'log_file %s\nlock_file %s\nserver_mode loop\nserver_port 6125\n' "$PWD/acm.log" "$PWD/acm.pid" >acm.options
  echo 'theirs vib0 1 default' >acm.addresses
  ibacm -P -O "$PWD/acm.options" -A "$PWD/acm.addresses" &
  local daemons=($!)
  madbind acm --device vib1 --socket "$PWD/acm" --name ours >ready &
  daemons+=($!)
  logged ready '^ready$'
  ours_knows() { [[ $(madbind resolve --socket acm --json theirs | jq .dlid) == $(($(port_file vib0 lid))) ]]; }
  eventually ours_knows
  theirs_knows() { ib_acme -S localhost -f n -s theirs -d ours | grep -q "dlid: $(($(port_file vib1 lid)))$"; }
  eventually theirs_knows
  kill "${daemons[@]}"
  wait "${daemons[@]}" || true
}

a_port_that_needs_a_grh_reaches_the_sa() {
  vib remove vib1
  vib add 'vib1 grh-required'
  exits 0 madbind sa nodes --device vib1
  has out ' host3$'
  exits 0 env "LD_LIBRARY_PATH=$MADBIND_BUILD/lib/madbind/osmvendor" osmtest -g 0x0200000001000005 -i inventory -f c
  has inventory '^DEFINE_NODE'
  vib remove vib1
  vib add vib1
}

opensm_opens_only_the_port_that_it_is_given() {
  mv /dev/infiniband/umad0 /dev/infiniband/hidden
  bring_up ours vib2 sm.log --lmc 2
  mv /dev/infiniband/hidden /dev/infiniband/umad0
}

a_link_passes_over_a_device_without_rc() {
  madbind echo --serve --device vib1 >ready-echo 2>/dev/null &
  eventually grep -qsx ready ready-echo
  exits 0 madbind echo $(($(port_file vib1 lid))) --negotiate --size 100000 --device vib0
  has out '^the link has moved to verbs; rc failed here: cannot make an RC queue pair: '
  kill $!
  wait $!
}

case_transports() {
  opensm_opens_only_the_port_that_it_is_given
  exits 0 madbind ports
  has out '^umad +vib2 +2 .* down '
  suite umad umad infiniband_multicast
  resolvers_know_each_other
  a_link_passes_over_a_device_without_rc
  a_port_that_needs_a_grh_reaches_the_sa
  stop_sm "$sm"

  umad_rules >"$OUT/rules"
  export MADBIND_TEST_PKEY=8005
  suite umad verbs conformance
  MADBIND_TEST_GRH=1 suite verbs umad conformance/a_request_names_its_sender*,a_table_in_the_sa_class*,a_one_way_message*
  suite umad umad infiniband_umad
  suite verbs verbs infiniband_verbs
  suite umad umad infiniband
  suite verbs verbs infiniband
}

"case_$2"
echo "guest case passed"
