#!/bin/bash
# What each release promised still holds. test/releases has a folder for each, made by test/releases/pin.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm jq readelf
export LC_ALL=C
releases=("$source_dir"/test/releases/*/)

# keeps WHAT RELEASED NOW: each line of the first file is in the second.
keeps() {
  has "$2" .
  same "$1 that have gone since $release" "$(comm -23 <(sort "$2") <(sort "$3"))" ""
}

# So a binary of a release fails to load, where it could otherwise corrupt memory.
case_the_version_and_soname_follow_the_last_release() {
  local next=$((${#releases[@]} + 1))
  has <(madbind --version) "^madbind 0\.$next\."
  has <(readelf -d "$MADBIND_BUILD/lib/libmadbind.so") "soname: \[libmadbind\.so\.$next\]"
}

case_no_option_or_json_field_has_gone_or_changed_its_type() {
  local release
  "$source_dir/test/interop/describe" options >offered
  "$source_dir/test/interop/describe" json >fields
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
  done
}

case_a_fabric_that_was_saved_opens_whole() {
  local files=("$source_dir"/test/releases/*/saved.fabric) file
  for file in "${files[@]}"; do
    exits 0 madbind run --fabric "$file" -- madbind save again.fabric
    same "the warnings" "$(cat err)" ""
    same_but_for_the_sm "$file" again.fabric
  done
}

case_the_examples_of_each_release_build_and_run() {
  local release example name tried=0
  for release in "${releases[@]}"; do
    rm -rf docs
    tar -xf "$release/examples.tar.gz"
    for example in docs/examples/*.cpp; do
      ! cmp -s "$example" "$source_dir/$example" || continue # examples.sh runs it as one of today's.
      name=$(basename "$example" .cpp)
      exits 0 c++ -std=c++20 -I"$source_dir/include" -I"$MADBIND_BUILD/include" -DBOOST_TEST_DYN_LINK "$example" -o "$name" \
        -L"$MADBIND_BUILD/lib" -Wl,-rpath,"$MADBIND_BUILD/lib" -lmadbind -lboost_unit_test_framework
      MADBIND_TEST_EXAMPLES=$PWD bash "$source_dir/test/interop/examples.sh" "$name"
      tried=$((tried + 1))
    done
  done
  ((tried > 0)) || fail "no example was tried"
}

run_case "$1"
