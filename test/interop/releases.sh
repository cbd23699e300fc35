#!/bin/bash
# What each release promised still holds. test/releases has a folder for each, made by test/releases/pin.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq readelf nm
export LC_ALL=C
tools=$source_dir/test/releases
releases=("$tools"/*/)

unpack() {
  rm -rf release
  mkdir release
  tar -xf "$1/sources.tar.gz" -C release
}

# breaks OLD NEW: the facts of one layout that the other has lost, and what it has added outside a struct's `room`.
breaks() {
  awk -F '\t' '
    NR == FNR { old[$0]; known[$1]; if ($3 == "room") { room[$1] = $4; delete old[$0] } next }
    $0 in old { delete old[$0]; next }
    !($1 in known) || $2 == "value" || ($2 == "field" && $1 in room && $4 + 0 >= room[$1] + 0) { next }
    { print "now:", $0 }
    END { for (fact in old) print "was:", fact }
  ' "$1" "$2" | sort
}

case_every_type_keeps_its_size_fields_virtual_functions_and_values() {
  local release
  "$tools/layout" "$source_dir/include" >now
  for release in "${releases[@]}"; do
    unpack "$release"
    "$tools/layout" release/include >released
    has released $'^madbind::bind_options\tfield\toui\t[0-9]+$'
    has released $'^madbind::sa::basic_port<.*optional>\tsize\t-\t[0-9]+$'
    has released $'^madbind::channel\tvirtual\tsend\t[0-9]+$'
    has released $'^madbind::errc\tvalue\ttimed_out\t[0-9]+$'
    same "the changes since $release" "$(breaks released now)" ""
  done
}

case_that_check_finds_a_field_that_is_inserted_and_allows_one_that_takes_room() {
  cp -r "$source_dir/include" .
  "$tools/layout" include >before
  # The first only fills padding, which an old program leaves unset.
  sed -i 's/^  std::uint8_t port = 0;/&\n  bool inserted = false;/; s/^  bool simulated_time = false;/  std::uint64_t first = 0;\n&/' include/madbind/sim.hpp
  sed -i 's/^  madbind::detail::room<4> room{};/  std::uint64_t added = 0;\n  madbind::detail::room<3> room{};/' include/madbind/sa/client.hpp
  "$tools/layout" include >after
  breaks before after >found
  has found $'^now: madbind::sim::scope\tfield\tinserted'
  has found $'^was: madbind::sim::fabric_options\tfield\tseed'
  has after $'client_options\tfield\tadded'
  lacks found client_options
}

exported_symbols() {
  (cd "$MADBIND_BUILD/lib" && nm -DA --defined-only libmadbind.so.1 madbind/osmvendor/libosmvendor.so.5 madbind/ibumad/libibumad.so.3) |
    awk '$2 != "A" && $3 !~ /MADBIND_PRIVATE|^_Z(GV)?N5boost/ { sub(/:.*/, "", $1); sub(/.*\//, "", $1); print $1, $3 }' | sort
}

# keeps WHAT RELEASED NOW: each line of the first file is in the second.
keeps() {
  has "$2" .
  same "$1 that have gone since $release" "$(comm -23 <(sort "$2") <(sort "$3"))" ""
}

case_no_exported_symbol_has_gone_or_is_unlisted() {
  local release
  exported_symbols >now
  for release in "${releases[@]}"; do
    unpack "$release"
    keeps "the symbols" release/test/exported_symbols.txt now
  done
  diff "$source_dir/test/exported_symbols.txt" now || fail "test/exported_symbols.txt must list each exported symbol"
}

case_no_option_or_json_field_has_gone_or_changed_its_type() {
  local release
  "$tools/describe" options >offered
  "$tools/describe" json >fields
  for release in "${releases[@]}"; do
    keeps "the options" "$release/options.txt" offered
    keeps "the JSON fields" "$release/json_fields.txt" fields
  done
}

case_a_topology_that_was_saved_opens_whole() {
  local release
  for release in "${releases[@]}"; do
    exits 0 madbind run --fabric "$release/saved.topo" -- madbind discover
    same "the warnings" "$(cat err)" ""
    diff <(records <"$release/saved.topo") <(records <out)
    [[ ! -f $release/saved.fabric ]] || exits 0 madbind run --fabric "$release/saved.fabric" -- madbind audit
  done
}

case_the_old_examples_built_with_the_old_headers_run_on_this_library() {
  local release example name
  for release in "${releases[@]}"; do
    unpack "$release"
    for example in release/docs/examples/*.cpp; do
      name=$(basename "$example" .cpp)
      exits 0 c++ -std=c++20 -Irelease/include -DBOOST_TEST_DYN_LINK "$example" -o "release/$name" \
        -L"$MADBIND_BUILD/lib" -Wl,-rpath,"$MADBIND_BUILD/lib" -lmadbind -lboost_unit_test_framework
      MADBIND_TEST_EXAMPLES=$PWD/release bash "$source_dir/test/interop/examples.sh" "$name"
    done
  done
}

run_case "$1"
