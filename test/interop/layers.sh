#!/bin/bash
# Each folder can include only those above it in the table of docs/architecture.md.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"

# shellcheck disable=SC2016 # Markdown's backticks.
folders_in_order() { sed -nE 's/^\| `((rmpp|txn|transport|vendor|tools)[a-z/]*)\/` \|.*/\1/p' "$source_dir/docs/architecture.md"; }
sources() { (cd "$source_dir" && find rmpp txn transport vendor tools -name "$1"); }

# Prints "USER USED" for each pair of folders in which the compiler, with the first one's flags, finds a header of the second.
reachable_pairs() {
  local header folder paths
  for header in $(sources '*.hpp'); do
    folder=$(dirname "$header")
    until grep -qx "$folder" order; do
      [[ $folder != . ]] || fail "$header is in no folder of the table"
      folder=$(dirname "$folder")
    done
    printf '#if __has_include("%s")\n%s\n#endif\n' "$header" "$folder"
  done >probe.cpp
  while IFS=';' read -ra paths; do
    folder=${paths[0]#"$source_dir/"}
    mapfile -t paths < <(printf '%s\n' "${paths[@]:1}" | grep .)
    c++ -E -P "${paths[@]/#/-I}" probe.cpp | sort -u | sed "s|^|$folder |"
  done <"$MADBIND_BUILD/test/interop/include_paths.txt"
}

case_no_folder_can_include_one_below_it() {
  folders_in_order >order
  reachable_pairs >pairs
  diff <(sort order) <(cut -d ' ' -f 1 pairs | sort -u)
  has pairs '^txn rmpp$'
  same "the includes that could go the wrong way" "$(awk 'NR == FNR { rank[$1] = NR; next } rank[$2] > rank[$1]' order pairs)" ""
  # The services stand on the public API, the drop-ins have no part in the Asio front, and a transport knows nothing of transactions.
  lacks pairs '^vendor/services[^ ]* (rmpp|txn|vendor/(core|port|simulator)|transport/[^bi])'
  lacks pairs '^vendor/abi[^ ]* vendor/(port|simulator|services)'
  lacks pairs '^transport[^ ]* (rmpp|txn)$'
}

case_the_core_and_the_drop_ins_have_no_asio() {
  local library
  nm -C "$MADBIND_BUILD/vendor/port/libmadbind_port.a" >symbols
  has symbols boost::asio
  for library in vendor/core/libmadbind_core.a lib/madbind/osmvendor/libosmvendor.so.5 lib/madbind/ibumad/libibumad.so.3; do
    nm -C "$MADBIND_BUILD/$library" >symbols
    lacks symbols boost::asio
  done
}

case_no_include_takes_a_path_around_that() {
  local file
  for file in $(sources '*.[ch]pp'); do grep -H '^ *# *include' "$source_dir/$file" || true; done >includes
  has includes '"txn/driver.hpp"'
  lacks includes '\.\./|include *[<"]/'
  grep '"' includes | grep -vE '"(rmpp|txn|transport|vendor|tools)/' >others || true
  lacks others .
}

run_case "$1"
