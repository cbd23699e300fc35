#include "transport/sim/served/call_handler.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <type_traits>
#include <variant>

#include "transport/sim/served/codec.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {

/// Each returns the reply of its call, or throws `failure`.
struct call_handler::answers {
  base::time_scale operator()(const protocol::find_node& call) const {
    fabric.hardware().node_named(call.node);
    return owner.clock_;
  }
  void operator()(protocol::reach /*call*/) const {
    if (!owner.plan_) return;
    attached = base::unique_fd{::fcntl(owner.plan_.get(), F_DUPFD_CLOEXEC, 0)};
    if (!attached) throw failure{base::errno_error("cannot hand the fabric over")};
    owner.embedder_ = from.process();
  }
  std::vector<port_status> operator()(const protocol::list_ports& call) const {
    return fabric.ports_at(call.node).value();
  }
  void operator()(const protocol::apply& call) const { fabric.apply(call.wanted).value(); }
  void operator()(const protocol::add& call) const { add_to(fabric, call.part, call.most_nodes).value(); }
  fabric_report operator()(protocol::report /*call*/) const {
    fabric.hook_soundness().value();
    return owner.report_();
  }
  host_report operator()(protocol::report_hosts /*call*/) const { return fabric.hosts().report(); }
  std::vector<base::adapter> operator()(const protocol::list_adapters& call) const {
    return fabric.adapters_of(call.server).value();
  }
  std::vector<client_info> operator()(protocol::list_clients /*call*/) const {
    return fabric.agents().describe_clients();
  }
  std::vector<violation> operator()(protocol::list_violations /*call*/) const { return fabric.violations().value(); }
  readiness operator()(protocol::assess call) const { return fabric.readiness(call.round).value(); }
  std::string operator()(protocol::take_snapshot /*call*/) const { return saved_text(fabric.snapshot()); }

  port_info operator()(const protocol::open& call) const { return from.open(call, attached).value(); }
  agent_id operator()(const protocol::register_agent& call) const {
    return fabric.agents().add(seated(), call.spec).value();
  }
  void operator()(protocol::unregister_agent call) const { fabric.agents().remove(seated(), call.agent); }
  void operator()(protocol::set_sm call) const { fabric.set_sm(seated(), call.is_sm).value(); }
  void operator()(protocol::take_requests /*call*/) const { fabric.agents().prefer(seated()); }
  void operator()(const protocol::attach_group& call) const {
    agent_table::attach_group(seated(), call.group, call.group_lid).value();
  }
  void operator()(const protocol::detach_group& call) const {
    agent_table::detach_group(seated(), call.group, call.group_lid);
  }

  /// What the client has sent before the call comes before it.
  [[nodiscard]] session& seated() const {
    if (!from.is_open()) throw failure{{errc::invalid_argument, "no port is open"}};
    from.drain_all();
    return from;
  }

  call_handler& owner;
  model& fabric;
  session& from;
  base::unique_fd& attached;
};

result<std::string> call_handler::serve(session& from, const protocol::call& question, base::unique_fd& attached) try {
  if (embedder_.value_or(from.process()) != from.process() && !std::holds_alternative<protocol::find_node>(question)) {
    return error{errc::in_use, fmt::format("the fabric is embedded in process {}, and no other can attach; leave out "
                                           "--embedded to share it",
                                           embedder_.value_or(0))};
  }
  const answers answer{*this, fabric_, from, attached};
  return std::visit(
      [&answer]<class Call>(const Call& call) {
        if constexpr (std::is_void_v<typename Call::reply>) {
          answer(call);
          return std::string{};
        } else {
          return protocol::encode<typename Call::reply>(answer(call));
        }
      },
      question);
} catch (const failure& refusal) {
  return error{refusal.code(), refusal.what()};
}

}  // namespace madbind::sim
