#!/bin/bash
# `madbind sa` and `madbind events`, against stock opensm and saquery.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm saquery jq

# agrees SAQUERY-KIND OUR-KIND JQ: JQ gives the values of one of our records, in the order of saquery's dump. Every
# value in that is compared, with hexadecimal numbers as such.
# shellcheck disable=SC2016 # These are jq's variables.
agrees() {
  local normal='def number: ltrimstr("0x") | ascii_downcase | explode | reduce .[] as $digit (0; . * 16 + $digit - (if $digit > 57 then 87 else 48 end));
    def normal: tostring | if . == "true" then "1" elif . == "false" then "0" elif test("^0x[0-9a-fA-F]+$") | not then .
      else (.[2:] | ascii_downcase | sub("^0+"; "")) as $digits | if ($digits | length) > 8 then "0x" + $digits else $digits | number | tostring end end;'
  local words='def selector: {greater_than: 0, less_than: 1, exactly: 2, best: 3}[.] * 64;
    def mtu: if . == 0 then 0 else log2 - 7 end; def rate: {"0": 0, "10": 3, "100": 16}[tostring];
    def bits($names): . as $mask | [$names | to_entries[] | select(($mask / pow(2; .key) | floor) % 2 == 1).value] | join(" or ");
    def widths: bits(["1X", "4X"]); def speeds: bits(["2.5 Gbps", "5.0 Gbps", "10.0 Gbps"]);
    def extended: bits(["14.0625 Gbps", "25.78125 Gbps"]); def vls: {"4": "VL0-7"}[tostring];
    def unless_zero($word): if . == "" or . == null or . == 0 then $word else . end;'
  saquery --smkey 1 "$1" 2>/dev/null | sed -nE '/^[A-Za-z].*Record.* dump/ { s/.*/RECORD/p; d }; /^\t+Is[A-Z][A-Za-z0-9]+$/d
    s/^\t*(0x[0-9a-f]{4}|[0-9]+)\t//p; t; /^\t*0x[0-9a-f]{4} /{ s/\t//g; s/ /\n/gp; d }; s/^\t*[A-Za-z][A-Za-z0-9_ /]*(\.[0-9]+)?(:\.+|\.\.+)//p' |
    jq -Rsr "$normal"'split("RECORD\n")[1:][] | rtrimstr("\n") | split("\n") | map(normal) | join("|")' | sort >theirs
  madbind sa "$2" --sm-key 1 --json | jq -r "$normal $words .[] | [$3] | map(normal) | join(\"|\")" | sort >ours
  [[ -s theirs ]] || fail "saquery has no $2"
  diff theirs ours >differences || fail "the $2 differ:"$'\n'"$(grep -m 1 '^<' differences; grep -m 1 '^>' differences)"
}

# shellcheck disable=SC2016 # These are jq's variables.
case_each_kind_agrees_with_saquery_field_by_field() {
  on_fabric --sm --sm-arg '-s 0'
  exits 0 "$MADBIND_BUILD/test/test_services" --run_test=on_opensm
  has err 'No errors detected'
  madbind run --node host5 -- madbind events --trap 64 --private-qp 2>events.err &
  madbind run --node host6 -- madbind acm --socket acm6 --name six >ready6 &
  madbind run --node host30 -- madbind acm --socket acm30 --name thirty >ready30 &
  eventually grep -qs subscribed events.err
  eventually grep -qs ready ready30
  eventually madbind resolve --socket acm6 thirty

  agrees NR nodes '.lid, 0, .base_version, .class_version, {ca: "Channel Adapter", switch: "Switch"}[.type], .ports, .system_image_guid,
    .node_guid, .port_guid, .partition_capacity, .device_id, .revision, .port, .vendor_id, .description'
  agrees PIR ports '.lid, .port, .options, "<not displayed>", .subnet_prefix, .base_lid, .sm_lid, .capabilities, .diagnostic_code,
    .m_key_lease_period, .local_port, (.width_enabled | widths | unless_zero("undefined (0)")),
    (.width_supported | widths | unless_zero("undefined (0) (IBA extension)")), (.width_active | widths | unless_zero("undefined (0)")),
    (.speed_supported | speeds | unless_zero("undefined (0) (IBA extension)")),
    {down: "Down", active: "Active"}[.state], {"0": "NoChange", "2": "Polling", "5": "LinkUp"}[.physical_state, .link_down_default | tostring],
    .m_key_protection, .lmc, (.speed_active | speeds | unless_zero("Extended speed")),
    (.speed_enabled | speeds | unless_zero("undefined (0) (IBA extension)")), (.neighbor_mtu | unless_zero("?(0)")), .sm_sl,
    (.vl_capacity | vls | unless_zero("?(0)")), .init_type,
    .vl_high_limit, .vl_arbitration_high_capacity, .vl_arbitration_low_capacity, .init_type_reply, (.mtu_capacity | unless_zero("?(0)")), .vl_stall_count,
    .hoq_life, (.operational_vls | vls | unless_zero("No change")), .enforces_inbound, .enforces_outbound, .filters_raw_inbound, .filters_raw_outbound,
    .m_key_violations, .pkey_violations, .qkey_violations, .guid_capacity, .client_reregister, .multicast_trap_suppression,
    .subnet_timeout, .response_time, .physical_error_threshold, .overrun_threshold, .max_credit_hint, .round_trip_latency,
    .capabilities2, (.speed_ext_active | extended | unless_zero("No Extended Speed")),
    (.speed_ext_supported, .speed_ext_enabled | extended | unless_zero(0))'
  agrees LR links '.from_lid, .from_port, .to_port, .to_lid'
  agrees SWIR switches '.lid, .linear_capacity, .random_capacity, .multicast_capacity, .linear_top, .default_port,
    .default_multicast_primary_port, .default_multicast_other_port, .life_time * 8 + (if .port_state_change then 4 else 0 end) +
    .optimized_sl_to_vl, .lids_per_port, .partition_enforcement_capacity, .capabilities, .multicast_top'
  local qualities='(.mtu_selector | selector) + (.mtu | mtu)' rate='(.rate_selector | selector) + (.rate_gbps | rate)'
  local life='(.packet_life_selector | selector) + .packet_life'
  agrees PR paths ".service_id, .dgid, .sgid, .dlid, .slid, .flow_label * 256 + .hop_limit, .traffic_class,
    (if .reversible then 128 else 0 end) + .path_count, .pkey, .qos_class, .sl, $qualities, $rate, $life, .preference, 0"
  agrees SR services '.id, .gid, .pkey, .lease, "<not displayed>", .name, .data8[], .data16[], .data32[], .data64[]'
  agrees MCMR members ".mgid, .port_gid, .qkey, .mlid, $qualities, .traffic_class, .pkey, $rate, $life, .sl, .flow_label,
    .hop_limit, .scope, .join_state, .proxy_join"
  agrees PKTR pkeys '.lid, .port, .block, .pkeys[]'
  agrees GIR guids '.lid, .block, .guids[]'
  agrees LFTR lfts '.lid, .block, .ports[]'
  agrees MFTR mfts '.lid, .position, .block, .port_masks[]'
  agrees IIR subscriptions '.subscriber, .index, .gid, .first_lid, .last_lid, .generic, .subscribe, .type, .trap, "<not displayed>", .response_time, .producer'
  # The activity count moves between any two queries.
  saquery() { command saquery "$@" | grep -v ActCount; }
  agrees SMIR sms '.lid, .guid, .sm_key, .priority, .state'
}

case_filters_select_and_tables_are_for_people() {
  on_fabric --sm
  same switches "$(madbind sa nodes --type switch --json | jq length)" 12
  same "the unused ports" "$(madbind sa ports --state down --port-number 7 --json | jq length)" 6
  same "the switches that an SA cannot select" "$(madbind sa switches --linear-top 47 --json | jq length)" 0
  same paths "$(madbind sa multipath --from fe80::200:0:100:3 --to fe80::200:0:100:5 --to fe80::200:0:100:7 --json | jq length)" 2
  local kind
  for kind in nodes ports links switches paths pkeys guids sms lfts; do
    exits 0 madbind sa $kind --sm-key 1
    has out '^ *[A-Z ]+$'
    has out '[0-9]'
  done
  has <(madbind sa members) '^49152 +ff12:401b:ffff::ffff:ffff '
  exits 1 madbind sa pkeys
  has err 'needs the SM key'
}

case_a_host_that_is_replugged_gives_one_trap_each_way_also_after_a_failover() {
  printf 'sminfo_polling_timeout 200\npolling_retry_number 2\n' >conf
  on_fabric --sm --sm-arg '-p 10'
  madbind run --node host36 -- opensm -F conf -d2 -f standby.log >/dev/null &
  eventually grep -qs 'Entering STANDBY state' standby.log
  madbind run --node host8 -- madbind events --json >qp1 2>qp1.err &
  local listeners=($!) log
  madbind run --node host9 -- madbind events --json --private-qp --trap 64 --trap 65 >private 2>private.err &
  listeners+=($!)
  traps_in() { jq -r 'select(.trap == 64 or .trap == 65) | "\(.trap) \(.gid)"' "$1" | xargs; }
  both_end_with() { [[ $(traps_in qp1) == *"$1" && $(traps_in private) == *"$1" ]]; }
  replug() {
    madbind fault unlink "$1" 1
    eventually both_end_with "65 $2"
    madbind fault relink "$1" 1
    eventually both_end_with "64 $2"
  }
  for log in qp1.err private.err; do eventually grep -qs subscribed $log; done
  replug host2 fe80::200:0:100:5
  kill -KILL "$(madbind status --json | jq '.clients[] | select(.is_sm and .node == "host1").pid')"
  for log in qp1.err private.err; do eventually grep -q 'subscribed again' $log; done
  replug host3 fe80::200:0:100:7
  kill -TERM "${listeners[@]}"
  wait "${listeners[@]}"
  for log in qp1 private; do
    same "the traps on $log" "$(traps_in $log)" '65 fe80::200:0:100:5 64 fe80::200:0:100:5 65 fe80::200:0:100:7 64 fe80::200:0:100:7'
  done
  same "the subscriptions left" "$(madbind sa subscriptions --sm-key 1 --json | jq length)" 0
}

run_case "$1"
