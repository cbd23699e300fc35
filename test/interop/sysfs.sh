#!/bin/bash
# The simulated adapter in sysfs, and the options that name it and its node.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm ibstatus jq prometheus-node-exporter python3
base=$source_dir/test/interop/inputs/base.topo

# says FILE TEXT
says() { [[ $(<"$1") == "$2" ]]; }

case_ibstatus_and_scripts_see_the_adapter_as_it_is_now() {
  on_fabric --fabric "$base" --sm --device-name mlx5_0
  local adapter=/sys/class/infiniband/mlx5_0
  exits 0 ibstatus
  same ibstatus "$(xargs <out)" "Infiniband device mlx5_0 port 1 status: default gid: fe80:0000:0000:0000:0011:2200:0000:0101 \
base lid: 0x1 sm lid: 0x1 state: 4: ACTIVE phys state: 5: LinkUp rate: 100 Gb/sec (4X EDR) link_layer: InfiniBand \
Infiniband device mlx5_0 port 2 status: default gid: fe80:0000:0000:0000:0011:2200:0000:0102 \
base lid: 0x0 sm lid: 0x0 state: 1: DOWN phys state: 2: Polling rate: 10 Gb/sec (4X SDR) link_layer: InfiniBand"
  same "the names" "$(echo /sys/class/infiniband/*) $(ibstat -l) $(madbind ports --json | jq -r '.[0].device')" "$adapter mlx5_0 mlx5_0"
  same "the devices" "$(cat /sys/class/infiniband_mad/{abi_version,umad1/ibdev,issm1/port} | xargs)" '5 mlx5_0 2'
  same "find's view" "$(find $adapter/ports/1/counters -type f | wc -l)" 21
  same "what ls complains of" "$(ls -laR /sys/class/infiniband 2>&1 >/dev/null)" ''
  same "another node's" "$(madbind run --node robin -- cat $adapter/node_desc) $(<$adapter/node_desc)" 'robin wren'
  exits 1 tee $adapter/node_desc </dev/null
  [[ ! -e /sys/class/infiniband/sim0 ]] || fail "the adapter has two names"

  madbind fault counter wren 1 symbol_errors 70000
  same "a counter" "$(<$adapter/ports/1/counters/symbol_error)" 70000
  madbind fault unlink wren 1
  same "the state, at once" "$(<$adapter/ports/1/state)" '1: DOWN'
  madbind fault device wren --pkeys 4
  same "the P_Keys of another card" "$(cd /$adapter/ports/1/pkeys && echo *)" '0 1 2 3'
  madbind fault device wren --pkeys 64
  cd $adapter/ports/1
  madbind fault relink wren 1
  eventually says phys_state '5: LinkUp'
}

case_a_program_finds_its_device_file_by_sysfs() {
  on_fabric --fabric rails:2,adapters=3 --up --host host2
  cat >find.py <<'PYTHON'
import os, stat, sys
for name in sorted(os.listdir(f"/sys/class/infiniband/{sys.argv[1]}/device/infiniband_mad")):
    major, minor = open(f"/sys/class/infiniband_mad/{name}/dev").read().split(":")
    listed = os.lstat(f"/dev/infiniband/{name}")
    with open(f"/dev/infiniband/{name}", "r+b", buffering=0) as device:
        opened = os.fstat(device.fileno())
    assert stat.S_ISCHR(listed.st_mode) and listed.st_rdev == os.makedev(int(major), int(minor))
    assert (opened.st_mode, opened.st_rdev) == (listed.st_mode, listed.st_rdev)
    print(name, major, minor.strip())
PYTHON
  same "the devices" "$(python3 find.py mlx5_2 | xargs)" 'issm2 231 66 umad2 231 2'
  same "stat's view" "$(stat -c '%F %t:%T' /dev/infiniband/umad1)" 'character special file e7:1'
  [[ -w /dev/infiniband/umad0 && ! -e /dev/infiniband/umad3 ]] || fail "there are three devices, and test sees otherwise"
}

case_a_program_sees_every_adapter_of_a_server() {
  on_fabric --fabric rails:40,adapters=4,sharp=1 --sm --host host35 --sysfs sys
  same "the adapters" "$(ibstat -l | xargs) $(cd sys/class/infiniband && echo *)" "$(echo mlx5_{0..3} mlx5_{0..3})"
  same "madbind's" "$(madbind ports --json | jq -r '.[].device' | xargs)" "$(echo mlx5_{0..3})"
  has <(smpquery -C mlx5_2 -D nodedesc 0,1) 'leaf7$'
  has <(smpquery -D nodedesc 0) 'host35 mlx5_0$'
  same "a description" "$(</sys/class/infiniband/mlx5_3/node_desc)" 'host35 mlx5_3'
  madbind fault unlink 'host35 mlx5_0'
  has <(smpquery -D nodedesc 0) 'host35 mlx5_1$' # As libibumad does, it prefers a port that is Active.
  madbind fault rename 'host35 mlx5_1' other
  madbind fault guid 'host35 mlx5_1' 0x1230
  same "a new card" "$(</sys/class/infiniband/mlx5_1/node_guid)" 0000:0000:0000:1230
  opensm -g "$(ibstat mlx5_3 1 | sed -n 's/^Port GUID: //p')" -f sm.log >/dev/null &
  has_second_sm() { madbind status --json | holds 'any(.clients[]; .is_sm and .node == "host35 mlx5_3")'; }
  eventually has_second_sm
  kill $!
  same "one node again" "$(madbind run --node leaf1 -- ibstat -l)" sim0
  exits 1 madbind run --host host41 -- true
  has err 'no adapter has a description such as "host41 mlx5_0"'
  exits 2 madbind run --host host1 --node leaf1 -- true
}

case_node_exporter_reads_a_tree_that_is_kept_up_to_date() {
  on_fabric --fabric "$base" --sm --node finch --sysfs sys
  prometheus-node-exporter --path.sysfs sys --collector.disable-defaults --collector.infiniband \
    --web.listen-address 127.0.0.1:0 2>log &
  eventually grep -qs 'Listening on' log
  exports() {
    scrape log >metrics
    grep -qx "node_infiniband_$1{device=\"sim0\",port=\"1\"} $2" metrics
  }
  exports state_id 4 || fail "the port is not shown as active: $(grep infiniband metrics log)"
  has metrics '^node_infiniband_rate_bytes_per_second\{.*\} 1.25e\+10$'
  madbind fault counter finch 1 link_downed 7
  eventually exports link_downed_total 7
  madbind fault unlink finch 1
  eventually exports state_id 1
}

case_a_folder_is_used_again_only_if_it_is_madbinds() {
  madbind run --sysfs sys --device-name first -- madbind fault unlink host1
  same "the last state" "$(<sys/class/infiniband/first/ports/1/state)" '1: DOWN'
  same "the adapters" "$(madbind run --sysfs sys -- ls sys/class/infiniband)" sim0
  rm sys/.madbind
  exits 1 madbind run --sysfs sys -- true
  has err 'was not made by madbind'
  says sys/class/infiniband/sim0/node_desc host1
  exits 2 madbind run --embedded --sysfs other -- true
  exits 2 madbind run --device-name ../x -- true
  has <(TMPDIR=/nonexistent madbind run -- ibstat) 'Rate: 100$'
  same "an embedded fabric's" "$(madbind run --embedded --node leaf1 -- cat /sys/class/infiniband/sim0/node_type)" '2: switch'
}

case_sim_host_is_the_default_node() {
  own_name=(sh -c "smpquery -D nodedesc 0 | sed 's/.*\\.//'")
  same "outside" "$(SIM_HOST=finch madbind run --fabric "$base" -- "${own_name[@]}")" finch
  same "inside" "$(madbind run --fabric "$base" -- env SIM_HOST=robin "${own_name[@]}")" robin
  same "beside --node" "$(SIM_HOST=finch madbind run --fabric "$base" --node robin -- "${own_name[@]}")" robin
  same "the SM's node" "$(SIM_HOST=finch madbind run --fabric "$base" --sm -- madbind ports --json | jq -c '.[0] | [.lid, .sm_lid]')" '[2,1]'
  SIM_HOST=nobody exits 1 madbind run --fabric "$base" -- true
  has err 'no node .* "nobody"'
}

run_case "$1"
