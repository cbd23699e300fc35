#!/bin/bash
# What cmake --install gives, used from where it was put.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm cmake nm

install_and_move() {
  cmake --install "$MADBIND_BUILD" --prefix "$PWD/first" >/dev/null
  mv first "a prefix"
}

case_the_command_works_from_a_prefix_that_has_been_moved() {
  install_and_move
  exits 0 "a prefix/bin/madbind" run --sm -- sh -c '"a prefix/bin/madbind" sa nodes; ldd /usr/sbin/opensm'
  has out ' host36$'
  has out "libmadbind.so.1 => $PWD/a prefix/"
  has out "libosmvendor.so.5 => $PWD/a prefix/lib/madbind/osmvendor/"
}

case_the_drop_in_exports_what_the_stock_library_does() {
  functions() { nm -D --defined-only "$1" | awk '$2 == "T" { print $3 }' | sort; }
  functions "$MADBIND_BUILD/lib/madbind/osmvendor/libosmvendor.so.5" >ours
  functions "$(ldd /usr/sbin/opensm | awk '/libosmvendor/ { print $3 }')" >stock
  same "the number of functions" "$(wc -l <ours)" 21
  diff stock ours
}

case_another_project_builds_the_example_of_the_manual_with_find_package() {
  install_and_move
  mkdir project
  awk '/^```cpp/ { copying = 1; next } copying && /^```/ { exit } copying' "$source_dir/docs/api.md" >project/main.cpp
  cat >project/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(madbind REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE madbind::madbind)
CMAKE
  exits 0 cmake -S project -B project/build "-DCMAKE_PREFIX_PATH=$PWD/a prefix"
  exits 0 cmake --build project/build
  exits 0 madbind run --sm -- project/build/user
  has out '^48 nodes$'
}

compiles() { echo "#include \"$2\"" | c++ -std=c++20 -fsyntax-only -x c++ "-I$source_dir/include" "-I$MADBIND_BUILD/layers/$1" -; }

case_a_layer_cannot_include_one_above_it() {
  exits 0 compiles rmpp rmpp/protocol.hpp
  exits 1 compiles rmpp txn/timer_wheel.hpp
}

run_case "$1"
