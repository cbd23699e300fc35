#!/bin/bash
# Debian's unmodified opensm and osmtest on the drop-in libosmvendor.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm osmtest dump_fts jq

case_osmtest_records_the_fabric_and_passes_every_flow() {
  exits 0 run --fabric fat-tree:36 --sm --sm-log sm.log -- sh -c \
    'osmtest -f c -i inventory >create.out 2>&1 && cp sm.log bring-up.log && osmtest -f a -i inventory >all.out 2>&1'
  same nodes "$(grep -c '^DEFINE_NODE' inventory)" 48
  same links "$(grep -c '^DEFINE_LINK' inventory)" 144
  same ports "$(grep -c '^DEFINE_PORT' inventory)" 192
  same paths "$(grep -c '^DEFINE_PATH' inventory)" 2304
  has all.out 'TEST "All Validations" PASS'
  has all.out 'madbind: class 0x03 is bound'
  lacks all.out 'widened'
  has sm.log 'madbind: the window of SMPs is widened'
  has sm.log 'madbind: the SA is given [0-9]+ quer'
  has sm.log 'madbind: class 0x81 is bound'
  lacks bring-up.log 'ERR '
}

case_a_table_is_the_same_with_and_without_loss() {
  exits 0 run --fabric fat-tree:72 --sm --node host72 -- madbind sa paths --json
  mv out clean
  same paths "$(jq length clean)" $((90 * 90))
  exits 0 run --fabric fat-tree:72 --sm --node host72 --loss 0.1 --seed 3 -- madbind sa paths --json --timeout 300 --retries 8
  cmp clean out
  has err '^madbind: dropped [1-9][0-9]+ of [0-9]+ packets'
}

case_it_brings_up_an_embedded_fabric_and_exits_cleanly() {
  exits 0 run --fabric fat-tree:648 --embedded -- opensm -o -f sm.log
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_it_brings_up_each_generated_shape() {
  local spec nodes
  for spec in fat-tree:16,radix=4=36 dragonfly+:5=120 torus:4x3x2,hosts=2=72; do
    nodes=${spec##*=}
    exits 0 run --fabric "${spec%=*}" --sm --sm-log sm.log -- madbind sa nodes --json
    same "the nodes of $spec" "$(jq length out)" "$nodes"
    lacks sm.log 'ERR '
  done
}

case_it_needs_no_window_of_its_own() {
  exits 0 run --fabric fat-tree:648 -- opensm -o --maxsmps 0 -f sm.log
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_smps_are_accepted_whatever_the_limit_on_pending_requests() {
  MADBIND_LIMITS=pending_requests=20 exits 0 run -- opensm -o -f sm.log
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

# paced_sweep RUN-OPTION MAXSMPS: leaves the tables in out, and the fabric's status in status.json.
paced_sweep() {
  rm -f sm.log guid2* neighbors
  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 run --fabric fat-tree:144 "$1" -- sh -ec 'madbind fault service-time 250us; madbind fault smp-queue 2
    madbind fault service-time 4ms --node leaf7
    opensm -o --maxsmps "$1" -t 5000 -f sm.log >/dev/null; madbind status --json >status.json
    madbind fault heal; dump_fts -n' - "$2"
  has sm.log 'SUBNET UP'
  lacks sm.log 'ERR '
}

case_a_paced_sweep_gives_the_tables_of_the_stock_library_and_names_the_slow_switch() {
  paced_sweep --keep-osmvendor 2
  same "the tables" "$(grep -c '^168 valid lids' out)" 24
  mv out stock
  MADBIND_COUNTERS=3600 paced_sweep --seed=1 0
  cmp stock out
  has sm.log 'madbind: counters of port .* smp_wait_max_us=[1-9]'
  has sm.log 'madbind: (busiest|slowest) device: 0x[0-9a-f]+ "leaf7" LID [0-9]+ route 0,1,'
}

case_the_stock_library_overruns_devices_with_a_wide_window() {
  on_fabric --fabric fat-tree:144 --keep-osmvendor
  madbind fault service-time 20ms
  madbind fault smp-queue 2
  opensm --maxsmps 256 -f sm.log >/dev/null &
  overrun() { madbind status --json | holds '.drops.smp_overrun > 0'; }
  eventually overrun
}

case_the_window_is_widened_unless_it_has_been_set() {
  window_with() {
    exits 0 run --sm --sm-log sm.log "$@" -- true
    sed -nE 's/.*madbind: the window of SMPs is ([^,]*, with [^,]*|[^,]*).*/\1/p' sm.log
    rm sm.log
  }
  echo '  max_wire_smps 7' >narrow.conf
  same "the default" "$(window_with)" 'widened from 4 to 256'
  same "that with an option" "$(window_with --sm-arg '--maxsmps 3')" 'left as it is: it has been set, with max_wire_smps 3'
  same "that with a file" "$(window_with --sm-arg "--config=$PWD/narrow.conf")" 'left as it is: it has been set, with max_wire_smps 7'
  same "that when opted out" "$(MADBIND_WIDEN=0 window_with)" 'left as it is: MADBIND_WIDEN is 0'
  same "that when opted out in other words" "$(MADBIND_WIDEN=no window_with)" 'left as it is: MADBIND_WIDEN is 0'
  same "that of the stock library" "$(window_with --keep-osmvendor)" ''
}

case_it_brings_up_a_fabric_that_loses_packets() {
  exits 0 run --loss 0.01 -- opensm -o -t 20 --retries 8 -f sm.log
  has sm.log 'SUBNET UP'
  has err 'dropped [1-9]'
}

case_a_timeout_is_logged_with_its_real_route() {
  run --loss 0.4 -- opensm -t 5 -d2 -f sm.log >out 2>&1 &
  eventually grep -qsE 'ERR 5411: Subn(Get|Set)\([A-Za-z_]+.*\) to route 0,1.*: no reply after 4 tries' sm.log
}

stock_library() { ldd "$(command -v opensm)" | awk -v name="$1" '$1 ~ name { print $3 }'; }

# refused REASON VARIABLE=VALUE: the value is put at the end of that list.
refused() {
  # shellcheck disable=SC2016 # For the inner shell.
  exits 1 run -- bash -c 'export "$1=${!1}:$2"; opensm -o -f sm.log' - "${2%%=*}" "${2#*=}"
  same "the messages" "$(grep -c "^madbind: this OpenSM's structs differ .*$1" err)" 1
  lacks sm.log 'is bound'
}

case_an_opensm_with_other_structs_is_refused() {
  cc -shared -fPIC -o debug.so -x c - <<<'int cl_is_debug(void) { return 1; } int osm_is_debug(void) { return 1; }'
  refused --enable-debug "LD_PRELOAD=$PWD/debug.so"

  mkdir fork
  cp "$(stock_library libosmcomp)" fork
  cc -shared -fPIC -I/usr/include/infiniband -o fork/libosmvendor.so.5 -x c - <<'END'
#include <vendor/osm_vendor_api.h>
osm_madw_t* osm_mad_pool_get_wrapper(osm_mad_pool_t* pool, osm_bind_handle_t bind, uint32_t size, const ib_mad_t* mad,
                                     const osm_mad_addr_t* address) {
  struct { void* added; osm_madw_t rest; }* made = calloc(1, sizeof(*made));
  osm_madw_init(&made->rest, bind, size, address);
  osm_madw_set_mad(&made->rest, mad);
  return (osm_madw_t*)made;
}
END
  refused 'fork/libosmvendor.so.5 has another osm_madw_t' "LD_LIBRARY_PATH=$PWD/fork"
}

case_nvidias_opensm_is_refused_before_its_pointer_is_used() {
  cc -shared -fPIC -Wl,-soname,libosmvendor.so.5 -o libosmvendor.so.5 -x c - <<'END'
void* osm_vendor_mgr_init(void) { return (void*)8; }
void* osm_vendor_new(void* manager, unsigned timeout) { return manager; }
END
  cc -o nvidia -x c - -x none libosmvendor.so.5 -Wl,-z,lazy <<'END'
void* osm_vendor_mgr_init(void);
void* osm_vendor_new(void* manager, unsigned timeout);
int main(void) { return osm_vendor_new(osm_vendor_mgr_init(), 0) == 0; }
END
  local refusal="^madbind: this program is built for NVIDIA's OpenSM"
  exits 1 run -- ./nvidia
  has err "$refusal"

  # shellcheck disable=SC2016 # For the inner shell.
  exits 0 run -- sh -c 'LD_LIBRARY_PATH=. ./nvidia'
  has err "It is NVIDIA's, and cannot run on any other"
  lacks err LD_PRELOAD

  cc -shared -fPIC -o manager.so -x c - <<<'void* osm_vendor_mgr_init(void) { return (void*)8; }'
  # shellcheck disable=SC2016 # For the inner shell.
  exits 1 run -- sh -c 'LD_PRELOAD="$LD_PRELOAD ./manager.so" ./nvidia'
  has err "$refusal"
}

case_a_refused_opensm_exits_cleanly_though_its_threads_start_late() {
  cc -shared -fPIC -o late.so -x c - <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>
int cl_is_debug(void) { return 1; }
int osm_is_debug(void) { return 1; }
/* As on a busy machine, a new thread is ready to run for a while before it does. */
int pthread_mutex_lock(void* mutex) {
  static __thread int has_run;
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (now = start; !has_run && gettid() != getpid(); sched_yield()) {
    clock_gettime(CLOCK_MONOTONIC, &now);
    has_run = (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 > 50;
  }
  return ((int (*)(void*))dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}
/* Exit handlers use the stack that main has left. */
__attribute__((destructor)) static void leave(void) {
  unsigned stack[1 << 19];
  for (int n = 0; n < 1 << 19; ++n) stack[n] = n % 4 == 2;
  usleep(200000);
}
END
  refused --enable-debug "LD_PRELOAD=$PWD/late.so"
}

# shellcheck disable=SC2016 # For the inner shell.
case_a_program_that_ends_up_on_another_libosmvendor_is_told() {
  mkdir .libs
  cp "$(stock_library libosmvendor)" .libs
  local as_libtool=(sh -c 'LD_LIBRARY_PATH=.libs:$LD_LIBRARY_PATH opensm --version')
  exits 0 run -- "${as_libtool[@]}"
  has err "^madbind: warning: opensm runs on .libs/libosmvendor.so.5, not on madbind's"
  exits 0 run --transport umad -- "${as_libtool[@]}"
  has err '^madbind: warning: opensm runs on'
  exits 0 run -- madbind run --keep-osmvendor -- "${as_libtool[@]}"
  lacks err .
  exits 0 run -- opensm --version
  lacks err .
}

run_case "$1"
