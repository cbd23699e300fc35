// A program on the drop-in libosmvendor, which it uses as OpenSM does. Every bind is on one port and talks to itself.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <mutex>

#include "served_fabric.hpp"
#include "testing.hpp"

// clang-format off
#include <vendor/osm_vendor_api.h>
#include <vendor/osm_vendor_sa_api.h>
// clang-format on

namespace madbind::test {

using on_reply = std::function<void(osm_madw_t* reply, osm_madw_t* request)>;

/// A bind whose callbacks count, call `react`, and free what they are given.
struct endpoint {
  osm_bind_handle_t handle = nullptr;
  struct program* owner = nullptr;
  on_reply react;
  std::atomic<unsigned> replies = 0;
  std::atomic<unsigned> requests = 0;
  std::atomic<unsigned> errors = 0;
  std::atomic<ib_api_status_t> last_error = IB_SUCCESS;
};

struct program : served_fabric {
  explicit program(bool as_opensm = false) {
    ::setenv("MADBIND_FABRIC", name.c_str(), 1);
    ::unsetenv("MADBIND_NODE");
    osm_log_construct(&log);
    osm_log_init(&log, FALSE, OSM_LOG_NONE, "/dev/null", FALSE);
    osm_mad_pool_init(&pool);
    vendor = osm_vendor_new(&log, 60'000);
    bind(smi, IB_MCLASS_SUBN_DIR, as_opensm);
  }
  program(const program&) = delete;
  program& operator=(const program&) = delete;
  ~program() {
    osm_vendor_delete(&vendor);
    osm_log_destroy(&log);
    BOOST_TEST(pool.mads_out == 0);
    BOOST_TEST(!overlapped);
  }

  void during_callback(const std::function<void()>& body) {
    overlapped = callbacks_running++ != 0 || overlapped;
    body();
    --callbacks_running;
    const std::scoped_lock lock{mutex};
    changed.notify_all();
  }
  static void received(osm_madw_t* mad, void* context, osm_madw_t* request) {
    auto& at = *static_cast<endpoint*>(context);
    at.owner->during_callback([&] {
      if (at.react) at.react(mad, request);
      osm_mad_pool_put(&at.owner->pool, mad);
      if (request != nullptr) osm_mad_pool_put(&at.owner->pool, request);
      ++(request == nullptr ? at.requests : at.replies);
    });
  }
  static void failed(void* context, osm_madw_t* request) {
    auto& at = *static_cast<endpoint*>(context);
    at.owner->during_callback([&] {
      at.last_error = request->status;
      osm_mad_pool_put(&at.owner->pool, request);
      ++at.errors;
    });
  }

  void bind(endpoint& at, std::uint8_t mgmt_class, bool responder) {
    osm_bind_info_t info{};
    info.mad_class = mgmt_class;
    info.class_version = mgmt_class == IB_MCLASS_SUBN_ADM ? 2 : 1;
    info.is_responder = responder ? TRUE : FALSE;
    at.owner = this;
    at.handle = osm_vendor_bind(vendor, &info, &pool, received, failed, &at);
    BOOST_TEST_REQUIRE(at.handle != nullptr);
  }

  osm_madw_t* wrap(const endpoint& at, const message& content, std::uint16_t to_lid = 1) {
    osm_mad_addr_t to{};
    to.dest_lid = cl_hton16(to_lid);
    to.addr_type.gsi.remote_qp = cl_hton32(1);
    osm_madw_t* wrapper = osm_mad_pool_get(&pool, at.handle, static_cast<std::uint32_t>(content.bytes().size()), &to);
    std::memcpy(osm_madw_get_mad_ptr(wrapper), content.bytes().data(), content.bytes().size());
    return wrapper;
  }
  static message content_of(const osm_madw_t* wrapper) {
    return message{std::span{reinterpret_cast<const std::byte*>(wrapper->p_mad), wrapper->mad_size}};
  }
  ib_api_status_t ask(const endpoint& at, const message& request, std::uint16_t to_lid = 1, std::uint32_t timeout = 0) {
    osm_madw_t* wrapper = wrap(at, request, to_lid);
    wrapper->timeout = timeout;
    return osm_vendor_send(at.handle, wrapper, TRUE);
  }
  void await(const std::function<bool()>& done) {
    std::unique_lock lock{mutex};
    BOOST_TEST_REQUIRE(changed.wait_for(lock, 2min, done));
  }

  /// Makes the port active with LID 1, and its own SM.
  void activate() {
    for (const port_state state : {port_state::armed, port_state::active}) {
      message set{mgmt_class::subnet_directed, method::set, smp_attribute::port_info};
      set.data_as<wire::port_info>().subnet_prefix = default_subnet_prefix;
      set.data_as<wire::port_info>().lid = 1;
      set.data_as<wire::port_info>().sm_lid = 1;
      set.data_as<wire::port_info>().speed_supported_state = raw(state);
      const unsigned before = smi.replies;
      ask(smi, set);
      await([&] { return smi.replies > before; });
    }
  }

  /// An SA that answers each query with `answer(query)`, if that gives anything.
  void serve_sa(const std::function<std::optional<message>(const message&)>& answer) {
    activate();
    sa.react = [this, answer](osm_madw_t* query, osm_madw_t* /*none*/) {
      if (const auto reply = answer(content_of(query))) {
        osm_madw_t* wrapper = wrap(sa, *reply);
        wrapper->mad_addr = query->mad_addr;
        osm_vendor_send(sa.handle, wrapper, FALSE);
      }
    };
    bind(sa, IB_MCLASS_SUBN_ADM, true);
    sa_client = osmv_bind_sa(vendor, &pool, 0);
  }
  ib_api_status_t query(osmv_query_type_t type, const void* input, std::uint32_t timeout = 0) {
    osmv_query_req_t request{};
    request.query_type = type;
    request.p_query_input = input;
    request.timeout_ms = timeout;
    request.flags = OSM_SA_FLAGS_SYNC;
    request.query_context = this;
    request.pfn_query_cb = [](osmv_query_res_t* outcome) {
      auto& self =
          *static_cast<program*>(const_cast<void*>(outcome->query_context));  // NOLINT(*-const-cast): the API's.
      self.result = *outcome;
      osm_mad_pool_put(&self.pool, outcome->p_result_madw);
    };
    return osmv_query_sa(sa_client, &request);
  }

  osm_log_t log{};
  osm_mad_pool_t pool{};
  osm_vendor_t* vendor = nullptr;
  endpoint smi;
  endpoint sa;
  endpoint gsi;
  osm_bind_handle_t sa_client = nullptr;
  osmv_query_res_t result{};
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<int> callbacks_running = 0;
  std::atomic<bool> overlapped = false;
};

inline message node_info(std::initializer_list<std::uint8_t> route, std::uint64_t own_tid = 1) {
  message smp{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  smp.set_route(route);
  smp.header().tid = own_tid;
  return smp;
}

inline message counters_query(std::uint64_t own_tid) {
  message query{mgmt_class::performance, method::get, attribute{0x12}};
  query.header().tid = own_tid;
  return query;
}

inline message table_for(const message& query, std::size_t records, std::uint16_t offset = 8) {
  message table = make_reply(query);
  table.set_data(pattern(records * 64));
  wire::view<wire::be16>(table.bytes().subspan(44)) = offset;
  return table;
}

}  // namespace madbind::test
