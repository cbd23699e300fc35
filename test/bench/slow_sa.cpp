// Preloaded into opensm, this gives its SA a capacity that does not depend on how busy the machine is. A path query
// keeps one of SA_THREADS dispatcher threads asleep for SA_THREADS / SA_CAPACITY seconds, and a GetTable for 50 times
// as long. For four fifths of that it holds the subnet's lock for reading, as the real handler does. While the file
// "stall" exists no path query proceeds, as when routing holds that lock; with SA_STALLS=tables, that is so only of
// GetTable. With SA_JOIN_CAPACITY, the one thread for Sets serves only that many joins in a second.
//
// It touches only OpenSM's dispatcher, so it works on any libosmvendor. The file "counts" has two 64-bit numbers: the
// path queries that were handed to the dispatcher, and those that it has finished.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <thread>
#include <utility>

#pragma GCC visibility push(default)
#include <complib/cl_dispatcher.h>
#include <opensm/osm_madw.h>
#include <opensm/osm_msgdef.h>
#include <opensm/osm_sa.h>
#pragma GCC visibility pop

namespace {

using steady = std::chrono::steady_clock;

struct counts {
  std::atomic<std::int64_t> posted;
  std::atomic<std::int64_t> finished;
};

struct {
  cl_pfn_msgrcv_cb_t answer = nullptr;
  steady::duration service{};
  cl_pfn_msgrcv_cb_t join = nullptr;
  bool stalls_gets = true;
  counts* counted = nullptr;
} sa;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): OpenSM's callback has no room for a context of
       // ours.

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

std::uint32_t setting(const char* name) {
  const char* const value = ::secure_getenv(name);
  return value == nullptr ? 0 : static_cast<std::uint32_t>(std::strtoul(value, nullptr, 10));
}

// What a busy machine makes a thread oversleep is taken off its next queries. A wait for the lock is not.
void answer_slowly(void* context, void* wrapper) {
  thread_local steady::duration overslept{};
  cl_plock_t* const lock = static_cast<osm_sa_t*>(context)->p_lock;
  const bool is_table = osm_madw_get_mad_ptr(static_cast<osm_madw_t*>(wrapper))->method == IB_MAD_METHOD_GETTABLE;
  const steady::duration cost = sa.service * (is_table ? 50 : 1);
  while ((is_table || sa.stalls_gets) && ::access("stall", F_OK) == 0)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  cl_plock_acquire(lock);
  const steady::time_point began = steady::now() - overslept;
  std::this_thread::sleep_until(began + cost * 4 / 5);
  cl_plock_release(lock);
  std::this_thread::sleep_until(began + cost);
  overslept = steady::now() - (began + cost);
  sa.answer(context, wrapper);
  ++sa.counted->finished;
}

void join_slowly(void* context, void* wrapper) {
  static const steady::duration cost = steady::duration{std::chrono::seconds{1}} / setting("SA_JOIN_CAPACITY");
  thread_local steady::duration overslept{};
  const steady::time_point end = steady::now() - overslept + cost;
  std::this_thread::sleep_until(end);
  overslept = steady::now() - end;
  sa.join(context, wrapper);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): OpenSM's headers have their own style.
cl_status_t cl_disp_init(cl_dispatcher_t* const dispatcher, const uint32_t threads, const char* const name) {
  return real<decltype(cl_disp_init)>("cl_disp_init")(dispatcher, threads == 0 ? setting("SA_THREADS") : threads, name);
}

cl_disp_reg_handle_t cl_disp_register(cl_dispatcher_t* const dispatcher, const cl_disp_msgid_t id,
                                      cl_pfn_msgrcv_cb_t callback, const void* const context) {
  if (id == OSM_MSG_MAD_PATH_RECORD) {
    const int file = ::open("counts", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0 || ::ftruncate(file, sizeof(counts)) != 0 || setting("SA_CAPACITY") == 0) std::abort();
    sa = {
        .answer = callback,
        .service =
            steady::duration{std::chrono::seconds{dispatcher->worker_threads.running_count}} / setting("SA_CAPACITY"),
        .join = sa.join,
        .stalls_gets = ::secure_getenv("SA_STALLS") == nullptr,
        .counted = static_cast<counts*>(::mmap(nullptr, sizeof(counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0))};
    callback = answer_slowly;
  }
  if (id == OSM_MSG_MAD_MCMEMBER_RECORD && setting("SA_JOIN_CAPACITY") != 0)
    sa.join = std::exchange(callback, join_slowly);
  return real<decltype(cl_disp_register)>("cl_disp_register")(dispatcher, id, callback, context);
}

cl_status_t cl_disp_post(cl_disp_reg_handle_t handle, const cl_disp_msgid_t id, const void* const data,
                         cl_pfn_msgdone_cb_t done, const void* const context) {
  static auto* const post = real<decltype(cl_disp_post)>("cl_disp_post");
  if (id == OSM_MSG_MAD_PATH_RECORD) ++sa.counted->posted;
  return post(handle, id, data, done, context);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
