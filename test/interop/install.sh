#!/bin/bash
# What users install, used from outside the checkout.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm cmake cpack dpkg-deb git groff nm pkg-config

install_and_move() {
  cmake --install "$MADBIND_BUILD" --prefix "$PWD/first" >/dev/null
  mv first "a prefix"
}

# main_job PREFIX: as a user who is not root, and with nothing of the build in the environment.
main_job() {
  local as_user=()
  ((EUID != 0)) || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
  chmod 755 .
  chmod 1777 tmp
  exits 0 "${as_user[@]}" env -i "TMPDIR=$TMPDIR" "PATH=$1/bin:/usr/bin" \
    madbind run --sm -- sh -c 'madbind sa nodes; saquery | grep -c NodeRecord; ldd /usr/sbin/opensm'
  has out ' host36$'
  has out '^48$'
  has out "libmadbind.so.[0-9]+ => $1/"
  has out "libosmvendor.so.5 => $1/lib/madbind/osmvendor/"
}

case_the_command_works_from_a_prefix_that_has_been_moved() {
  install_and_move
  main_job "$PWD/a prefix"
}

case_the_deb_works_names_what_it_needs_and_shadows_nothing() {
  exits 0 cpack --config "$MADBIND_BUILD/CPackConfig.cmake" -B "$PWD" -D CPACK_INSTALL_CMAKE_PROJECTS="$MADBIND_BUILD;madbind;ALL;/"
  local package
  for package in libc6 libfmt libibumad3 libibverbs1 libopensm; do has <(dpkg-deb -f madbind_*.deb Depends) "$package"; done
  dpkg-deb -x madbind_*.deb root
  same "what is not madbind's by name" "$(cd root && find . ! -type d | grep -v madbind)" ""
  same "the libraries on the loader's path" "$(find root -name '*.so*' ! -name 'libmadbind.*' ! -path '*/lib/madbind/*')" ""
  main_job "$PWD/root/usr"
}

case_the_drop_in_exports_what_the_stock_library_does() {
  functions() { nm -D --defined-only "$1" | awk '$2 == "T" { print $3 }' | sort; }
  functions "$MADBIND_BUILD/lib/madbind/osmvendor/libosmvendor.so.5" >ours
  functions "$(ldd /usr/sbin/opensm | awk '/libosmvendor/ { print $3 }')" >stock
  same "the number of functions" "$(wc -l <ours)" 21
  diff stock ours
}

# user_project CMAKE-LINES CMAKE-OPTION...: configures a project of the SA example.
user_project() {
  mkdir project
  cp "$source_dir/docs/examples/sa_query.cpp" project
  cat >project/CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.25)
project(user CXX)
include(CTest)
$1
add_executable(user sa_query.cpp)
target_link_libraries(user PRIVATE madbind::madbind)
CMAKE
  exits 0 cmake -S project -B project/build "${@:2}"
}

runs_the_example() {
  exits 0 madbind run --sm -- "$1"
  has out '^36 hosts$'
}

case_another_project_builds_with_find_package() {
  install_and_move
  user_project 'find_package(madbind 0.1 REQUIRED)' "-DCMAKE_PREFIX_PATH=$PWD/a prefix"
  exits 0 cmake --build project/build
  runs_the_example project/build/user
}

case_another_project_builds_with_fetch_content_and_without_opensms_headers() {
  mkdir repository
  cp -r "$source_dir"/{CMakeLists.txt,cmake,include,rmpp,txn,transport,vendor} repository
  git -C repository init -qb main
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@localhost commit -qm copy
  user_project "include(FetchContent)
FetchContent_Declare(madbind GIT_REPOSITORY file://$PWD/repository GIT_TAG main)
FetchContent_MakeAvailable(madbind)" -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  lacks project/build/CMakeCache.txt 'OPENSM|CLI11'
  # This build has compiled the same code. What can differ inside another project is where files are found.
  cd project/build
  exits 0 ninja -t commands user
  has out '^: && .* -o user .*libmadbind\.so'
  grep -E ' -c .*madbind-build' out | sed -E 's/ -MD .* -c / -M /' >scans
  (($(wc -l <scans) > 15)) || fail "few of the library's files would be compiled"
  xargs -d '\n' -n 1 sh -c <scans >/dev/null
  exits 0 test -f "$(ninja -t commands madbind | grep -oP 'version-script=\K\S+')"
  exits 0 sh -c "$(ninja -t commands user | grep -E ' -c .*sa_query.cpp' | sed -E 's/ -MD .* -c / -o user.o -c /')"
  exits 0 c++ user.o -o user -L"$MADBIND_BUILD/lib" -Wl,-rpath,"$MADBIND_BUILD/lib" -lmadbind
  runs_the_example ./user
}

case_a_program_builds_with_pkg_config() {
  cmake --install "$MADBIND_BUILD" --prefix "$PWD/prefix" >/dev/null
  export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
  # shellcheck disable=SC2046 # One word for each flag.
  exits 0 c++ -std=c++20 "$source_dir/docs/examples/sa_query.cpp" $(pkg-config --cflags --libs madbind) -o user
  LD_LIBRARY_PATH=$PWD/prefix/lib exits 0 madbind run --sm -- ./user
  has out '^36 hosts$'
}

# completes WORD...: what bash offers for the last.
completes() {
  # shellcheck disable=SC2034 # The completion function reads them.
  local COMP_WORDS=(madbind "$@") COMP_CWORD=$#
  _madbind madbind || true
  echo "${COMPREPLY[*]}"
}

case_each_subcommand_has_an_example_and_completion_and_each_option_a_manual_entry() {
  install_and_move
  # shellcheck source=tools/cli/completion.bash
  source "a prefix/share/bash-completion/completions/madbind"
  exits 0 groff -man -ww -Tascii -P-cbou -rLL=500n "a prefix/share/man/man1/madbind.1"
  same "groff's warnings" "$(cat err)" ""
  local name inner
  for name in $(completes ""); do
    has <(madbind "$name" --help) "^  .*madbind $name"
    for inner in $(completes "$name" ""); do has <(madbind "$name" "$inner" --help) "^  .*madbind $name.* $inner"; done
  done
  # Each option, after the heading that it stands under.
  awk '/^   madbind / { $1 = $1; heading = $0 } /^       --/ { print heading, $1 }' out | sort >documented
  "$source_dir/test/interop/describe" options | sed -nE 's/^(madbind .+ --[a-z0-9-]+).*/\1/p' | sort >offered
  has offered '^madbind fault loss --node$'
  diff offered documented
  same "the subcommands" "$(completes e)" "events echo"
  same "the tables" "$(completes sa li)" links
  same "the options" "$(completes discover --d)" "--dot --diff --device"
}

case_a_program_with_another_boost_is_told_both_versions() {
  cmake --install "$MADBIND_BUILD" --prefix "$PWD/prefix" >/dev/null
  mkdir -p other/boost
  printf '#pragma once\n#define BOOST_VERSION 108300\n#define BOOST_LIB_VERSION "1_83"\n' >other/boost/version.hpp
  exits 1 c++ -std=c++20 -fsyntax-only -Iother -Iprefix/include "$source_dir/docs/examples/responder.cpp"
  has err 'error: .*built with Boost 1\.81 .*this program uses Boost 1_83'
}

case_a_program_with_other_settings_of_asio_does_not_link() {
  printf '#include <madbind/vendor.hpp>\nint main() { return madbind::vendor::open() ? 0 : 1; }\n' >user.cpp
  local build=(c++ -std=c++20 -I"$source_dir/include" -I"$MADBIND_BUILD/include" user.cpp -L"$MADBIND_BUILD/lib" -lmadbind)
  exits 0 "${build[@]}" -DBOOST_ASIO_NO_DEPRECATED
  exits 1 "${build[@]}" -DBOOST_ASIO_DISABLE_THREADS
  has err 'undefined reference to .*vendor::open\[abi:asio_without_threads\]'
  exits 1 "${build[@]}" -DBOOST_ASIO_DISABLE_EPOLL -DBOOST_ASIO_ENABLE_HANDLER_TRACKING
  has err 'abi:asio_with_another_reactor_with_handler_tracking'
}

case_a_program_without_cpp20_gets_one_error_from_any_header() {
  local header
  for header in $(cd "$source_dir/include" && find madbind -name '*.hpp' ! -path '*/detail/*'); do
    # The preprocessor alone must end it, or the compiler would go on to the header's own code.
    exits 1 c++ -std=c++17 -E -I"$source_dir/include" -x c++ - <<<"#include <$header>"
    same "the errors from $header" "$(grep -o 'error: .*' err)" "error: madbind needs C++20: compile with -std=c++20: No such file or directory"
    lacks out 'namespace madbind'
  done
}

run_case "$1"
