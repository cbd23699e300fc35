#include <fmt/core.h>

#include <array>
#include <charconv>
#include <chrono>

#include "tools/cli/common_options.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using sim::fabric;

struct fault_arguments {
  std::string node;
  std::uint8_t port = 0;
  std::optional<std::uint8_t> only;
  std::optional<double> probability;
  duration time{};
  bool undetected = false;
  std::string rate;
  sim::port_counter counter{};
  std::uint64_t value = 0;
  std::uint32_t depth = 0;

  [[nodiscard]] sim::scope scope() const {
    return {node, port, only ? std::optional{mgmt_class{*only}} : std::nullopt};
  }
};

std::string counter_names() {
  std::string names;
  for (std::uint8_t number = 0; !to_string(sim::port_counter{number}).empty(); ++number) {
    names.append(number == 0 ? "" : ", ").append(to_string(sim::port_counter{number}));
  }
  return names;
}

/// One kind of fault, and the arguments that it may have.
class fault_command {
public:
  using job = result<void> (*)(const fabric&, const fault_arguments&);

  fault_command(command& faults, const std::shared_ptr<std::string>& attach, const std::string& name,
                const std::string& help, const std::string& example, job apply)
      : own{faults.add(name, help, fmt::format("madbind fault {} {}", name, example))},
        given{own.performs<fault_arguments>([attach, apply](const fault_arguments& arguments) {
          apply(running_fabric(*attach), arguments).value();
          return 0;
        })} {
    add_attach(own, *attach);
  }

  fault_command& at_node() {
    own.text("NODE", "", "Its name, description or GUID", given.node).required();
    return *this;
  }
  fault_command& at_port() {
    at_node().own.number<std::uint8_t>("PORT", "", "The port's number", given.port).required();
    return *this;
  }
  fault_command& with_scope() {
    option node =
        own.text("--node", "NODE", "With --port: only on that link, each time that it is crossed", given.node);
    node.needs(
        own.number<std::uint8_t>("--port", "PORT", "The port at either end of the link", given.port, 1).needs(node));
    own.number<std::uint8_t>("--class", "CLASS", "Only in this management class, such as 0x03 for the SA", given.only);
    return *this;
  }
  fault_command& with_node() {
    own.text("--node", "NODE", "Only at this node. Default: at every node that has no setting of its own", given.node);
    return *this;
  }
  fault_command& with_chance() {
    own.probability("P", "For each packet; 0 ends the fault", given.probability).required();
    return with_scope();
  }
  fault_command& with_time() {
    own.checked("TIME", "", "In ms, or with a unit: s, ms, us or ns; 0 ends the fault",
                "a time of up to an hour, such as 5ms",
                [&time = given.time](const std::string& text) {
                  time = parse_time(text, std::chrono::milliseconds{1}).value_or(duration{-1});
                  return time >= duration{};
                })
        .required();
    return *this;
  }

  command own;
  fault_arguments& given;
};

}  // namespace

void add_fault(command& top) {
  command faults = top.add("fault", "Change a running simulated fabric",
                           "madbind run --sm -- sh -c 'madbind fault unlink leaf1 7; iblinkinfo --down'");
  const auto attach = std::make_shared<std::string>();
  add_attach(faults, *attach);
  const auto add = [&](const std::string& name, const std::string& help, const std::string& example,
                       fault_command::job apply) { return fault_command{faults, attach, name, help, example, apply}; };
  using given = const fault_arguments&;

  add("unlink", "Pull a cable", "leaf1 7", [](const fabric& on, given a) {
    return on.unlink(a.node, a.port);
  }).at_port();
  add("relink", "Put a pulled cable back", "leaf1 7", [](const fabric& on, given a) {
    return on.relink(a.node, a.port);
  }).at_port();
  fault_command degrade =
      add("degrade", "Have a link train to a lower rate", "leaf1 7 1xSDR", [](const fabric& on, given a) {
        return on.degrade(a.node, a.port, a.rate);
      }).at_port();
  degrade.own.text("RATE", "", "Such as 1xSDR. Without it, the best that the link can do", degrade.given.rate);

  add("silence", "Have a node hang, with its links up", "host5", [](const fabric& on, given a) {
    return on.silence(a.node);
  }).at_node();
  add("resume", "Have a silenced node answer again", "host5", [](const fabric& on, given a) {
    return on.resume(a.node);
  }).at_node();
  add("reset", "Turn a node off and on", "spine1", [](const fabric& on, given a) {
    return on.reset(a.node);
  }).at_node();

  add("loss", "Drop packets", "0.05 --class 0x03", [](const fabric& on, given a) {
    return on.set_loss(a.probability.value(), a.scope());
  }).with_chance();
  add("duplication", "Deliver packets twice", "0.05", [](const fabric& on, given a) {
    return on.set_duplication(a.probability.value(), a.scope());
  }).with_chance();
  add("reordering", "Hold packets back for up to a millisecond", "0.05", [](const fabric& on, given a) {
    return on.set_reordering(a.probability.value(), a.scope());
  }).with_chance();
  fault_command corruption =
      add("corruption", "Damage packets, so that a port drops them and counts errors", "0.01 --node leaf1 --port 7",
          [](const fabric& on, given a) {
            return a.undetected ? on.set_undetected_corruption(a.probability.value(), a.scope())
                                : on.set_corruption(a.probability.value(), a.scope());
          })
          .with_chance();
  corruption.own.flag("--undetected", "Flip one bit of the MAD, and deliver it", corruption.given.undetected);
  add("delay", "Delay packets, each way", "5ms",
      [](const fabric& on, given a) { return on.set_delay(a.time, a.scope()); })
      .with_time()
      .with_scope();
  add("packet-time", "Have each port take this long to send a packet", "1us", [](const fabric& on, given a) {
    return on.set_packet_time(a.time);
  }).with_time();

  add("service-time", "Have a device take this long for each SMP, one at a time", "250us",
      [](const fabric& on, given a) { return on.set_service_time(a.time, a.node); })
      .with_time()
      .with_node();
  add("relay-time", "Have a switch take this long to pass on each directed-route SMP", "20us",
      [](const fabric& on, given a) { return on.set_relay_time(a.time, a.node); })
      .with_time()
      .with_node();
  fault_command queue = add("smp-queue", "Have a busy device hold only so many SMPs, and drop the rest", "8",
                            [](const fabric& on, given a) { return on.set_smp_queue(a.depth, a.node); })
                            .with_node();
  queue.own.number<std::uint32_t>("N", "", "Those that wait, beside the one that it is working on", queue.given.depth)
      .required();

  fault_command counter =
      add("counter", "Set one of a port's performance counters", "leaf1 7 symbol_errors 500",
          [](const fabric& on, given a) { return on.set_counter(a.node, a.port, a.counter, a.value); })
          .at_port();
  counter.own
      .checked("NAME", "", counter_names(), "one of " + counter_names(),
               [&into = counter.given.counter](const std::string& text) {
                 for (into = {}; !to_string(into).empty() && to_string(into) != text;) {
                   into = sim::port_counter{static_cast<std::uint8_t>(raw(into) + 1)};
                 }
                 return !to_string(into).empty();
               })
      .required();
  counter.own.number<std::uint64_t>("VALUE", "", "It goes on counting from there", counter.given.value).required();

  add("heal", "Undo every fault that lasts", "", [](const fabric& on, given) { return on.heal(); });
}

}  // namespace madbind::tools
