// A simulated fabric, and the faults that can be put into it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/limits.hpp>
#include <madbind/message.hpp>
#include <madbind/sim_report.hpp>
#include <madbind/transport.hpp>
#include <madbind/types.hpp>

namespace boost::asio {
class io_context;
}

namespace madbind::sim {

struct fabric_options {
  /// Time moves only in run(), run_for() and blocking calls, and jumps from one deadline to the next. Everything on
  /// such a fabric must use one thread.
  bool simulated_time = false;
  /// Decides which packets a fault hits. In simulated time, a seed replays a run exactly.
  std::uint64_t seed = 1;
  /// If not empty, a pcap file to which every packet is written as it is sent.
  std::string capture{};
  madbind::limits limits{};
  /// Dumps of forwarding tables, or folders of them, for a topology file that has none. The fabric then starts up.
  std::vector<std::string> tables{};
  host_stack hosts = host_stack::none;
  /// If not empty, the fabric is also served under that name, for as long as a copy of the sim::fabric lasts. Other
  /// programs then attach as to `madbind sim --name`, and its hooks see their MADs. It needs real time.
  std::string name{};
};

/// A MAD at a node that has a hook. Unless the hook changes something here, it goes on as usual.
struct sighting {
  std::string node{};       ///< Its description.
  std::uint8_t port = 0;    ///< The port that it has come in by, or the end port that sends it.
  bool is_leaving = false;  ///< The node sends it. Otherwise it is for the node, which has yet to look at it.
  /// One MAD, which may be an RMPP segment. Its peer() is where it comes from or goes to. The hook may change it.
  message mad{};

  bool drop = false;
  /// It is held up for this long; or, if there is an answer, that is.
  duration delay{};
  /// For a MAD that arrives: the node does not get it, and this goes back. Start it with make_reply.
  std::optional<message> answer{};
};

/// Copies refer to the same fabric. A node is given by its name, description or GUID; empty text is the node on
/// which the topology file was saved, else the first channel adapter.
class MADBIND_API fabric {
public:
  /// A new fabric inside this process, which lasts as long as anything is attached. `spec` is a topology file, a
  /// generator such as "fat-tree:648", or the lines of a topology themselves. Its ports start as after power-on: only
  /// directed-route SMPs pass until a subnet manager, or bring_up(), has done its work. A saved fabric starts in the
  /// state that it was saved in.
  [[nodiscard]] static result<fabric> open(std::string_view spec);
  [[nodiscard]] static result<fabric> open(std::string_view spec, const fabric_options& options);

  /// The fabric of `madbind sim --name`, or by default that of the enclosing `madbind run`.
  [[nodiscard]] static result<fabric> connect(std::string_view name = {});

  /// The ports of a node, for vendor_options::custom_transport.
  [[nodiscard]] result<std::shared_ptr<transport>> attach(std::string_view node = {}) const;
  /// Those of each adapter whose description is "SERVER DEVICE", under that device name.
  [[nodiscard]] result<std::shared_ptr<transport>> attach_host(std::string_view server) const;

  /// Does a subnet manager's work at once, and again after faults: gives LIDs to the ports that have none, programs
  /// shortest paths and activates every link. Ports are told that the SM is at `sm_node`, but nothing answers there.
  result<void> bring_up(std::string_view sm_node = {}) const;

  /// Pulls the cable at that port, and puts it back.
  result<void> unlink(std::string_view node, std::uint8_t port) const;
  result<void> relink(std::string_view node, std::uint8_t port) const;
  /// The same for all of the node's cables.
  result<void> unlink(std::string_view node) const;
  result<void> relink(std::string_view node) const;
  /// A new cable between two ports that have none. A cable that has been pulled from either is gone for good.
  result<void> link(std::string_view node, std::uint8_t port, std::string_view other_node,
                    std::uint8_t other_port) const;
  /// The nodes and cables of `spec` join the fabric. It may name nodes that are there, and list a cable at one end
  /// only. Returns what was skipped or settled while it was read.
  result<std::vector<std::string>> add(std::string_view spec) const;
  /// Has the link train again, to at most a rate such as "1xSDR". With an empty one, to the best that it can do.
  result<void> degrade(std::string_view node, std::uint8_t port, std::string_view rate) const;

  /// The node hangs: its links stay up and a switch still forwards by LID, but it answers and sends nothing.
  result<void> silence(std::string_view node) const;
  result<void> resume(std::string_view node) const;
  /// Turns the node off and on: it forgets its LIDs, tables and counters, and its links train again.
  result<void> reset(std::string_view node) const;

  /// Another card takes the node's place. Each is a reset, after which it has other GUIDs or capacities.
  result<void> set_guid(std::string_view node, guid node_guid) const;
  result<void> set_capacities(std::string_view node, const capacities& changes) const;
  /// Overwrites one entry of a switch's linear table, and raises the table's top to it if need be. 255 is no route.
  result<void> set_route(std::string_view node, lid destination, std::uint8_t port) const;
  /// The node sends the SM that trap, until it is repressed. Traps 129 to 131 and 259 are about `port`, or else about
  /// its first. `details` replaces the trap's own: it is the first bytes of DataDetails, of which the rest are zero.
  result<void> raise_trap(std::string_view node, std::uint16_t number, std::uint8_t port = 0,
                          std::span<const std::byte> details = {}) const;
  /// The node gets another description, and raises trap 144 to say so. It keeps its name.
  result<void> rename(std::string_view node, std::string_view description) const;
  /// The node reports no extended speeds in reply to a PortInfo request that lacks bit 31 of the modifier.
  result<void> hide_extended_speeds(std::string_view node, bool hides = true) const;
  /// Each living host asks the SA for the paths to that many others at once. wait() waits for the answers.
  result<void> start_job(std::uint32_t peers = 8) const;

  /// Each takes a probability, and replaces its own earlier setting for the same scope. Scopes add up. Zero ends it,
  /// whatever its skip and count were. An SMP of no hops reaches no wire, and is spared.
  result<void> set_loss(double probability, const scope& where = {}) const;
  result<void> set_duplication(double probability, const scope& where = {}) const;
  /// The packet is held for up to a millisecond, so that later ones overtake it.
  result<void> set_reordering(double probability, const scope& where = {}) const;
  /// As on a real link, a CRC catches it: the packet is dropped, and the port counts a receive error.
  result<void> set_corruption(double probability, const scope& where = {}) const;
  /// One bit of the MAD is flipped, and it is delivered.
  result<void> set_undetected_corruption(double probability, const scope& where = {}) const;
  /// One way, and up to an hour.
  result<void> set_delay(duration delay, const scope& where = {}) const;
  /// A port takes this long to send each packet. At first packets take no time.
  result<void> set_packet_time(duration each) const;

  /// A node's agent takes this long for each SMP or PerfMgt request, one at a time. At first agents take no time. Of
  /// several times that fit a request, the narrowest counts. A time of zero also ends those that are narrower.
  /// In set_service_time, set_relay_time, set_smp_queue and set_reply_buffer, an empty `node` stands for every node
  /// that has no setting of its own.
  result<void> set_service_time(duration each, std::string_view node = {}, const request_kind& only = {}) const;
  /// A switch's agent takes this long for each directed-route SMP that it passes on, outwards or back.
  result<void> set_relay_time(duration each, std::string_view node = {}) const;
  /// While an agent works on one SMP, it holds this many more, and drops the rest. At first it holds any number.
  result<void> set_smp_queue(std::uint32_t depth, std::string_view node = {}) const;
  /// An adapter takes this long to hand its host each reply to an SMP. It holds `depth` more, and drops the rest.
  result<void> set_reply_buffer(duration each, std::uint32_t depth, std::string_view node = {}) const;

  /// Sets what PerfMgt reports, from which it goes on counting.
  result<void> set_counter(std::string_view node, std::uint8_t port, port_counter which, std::uint64_t value) const;

  /// Undoes every fault that lasts. Counters, routes, hooks, and new cables and cards stay as they are.
  result<void> heal() const;

  /// `hook` sees each MAD that is for that node or sent by it. With an empty `node` it is for every node that has no
  /// hook of its own, and an empty hook takes one away. The fabric must be in this process, and stands still meanwhile.
  /// So the hook may put in faults, but not wait for anything. It should hold the fabric by reference, or that never
  /// ends. If it throws, the MAD is dropped, and statistics(), violations() and wait() fail with its words from then
  /// on.
  result<void> set_hook(std::function<void(sighting&)> hook, std::string_view node = {}) const;

  /// Returns once each link that an SM can reach is Active, one SM is master and its SA answers, the living hosts
  /// have joined, and an audit finds nothing there that stops traffic. It also waits until no SMP has been sent for
  /// `idle`, counted from the call. No packet crosses the fabric. If the time runs out, it fails with errc::timed_out
  /// and the first reason. The second form runs `context` meanwhile.
  result<void> wait(duration timeout = std::chrono::minutes{2}, duration idle = {}) const;
  result<void> wait(boost::asio::io_context& context, duration timeout = std::chrono::minutes{2},
                    duration idle = {}) const;

  /// The kinds that have happened so far.
  [[nodiscard]] result<std::vector<violation>> violations() const;
  /// Whether a write to a linear table is a violation if a route then loops, even for a moment. At first it is not.
  result<void> check_loops(bool on = true) const;

  /// Fails too if the capture could not be written.
  [[nodiscard]] result<sim::statistics> statistics() const;
  [[nodiscard]] result<std::vector<client_info>> clients() const;
  [[nodiscard]] result<host_report> hosts() const;
  /// Every node, also those that are hung or cut off, and with no MAD sent. Only an SA knows the service levels of
  /// paths, so it has those only if the fabric was opened from a file that had them.
  [[nodiscard]] result<inspect::snapshot> snapshot() const;

  /// Runs `context` until none of its work is left.
  void run(boost::asio::io_context& context) const;
  /// Runs `context` while `span` passes on the fabric's clock.
  void run_for(boost::asio::io_context& context, duration span) const;

  [[nodiscard]] time_point now() const;

private:
  struct state;

  explicit fabric(std::shared_ptr<state> shared) noexcept;

  std::shared_ptr<state> state_;
};

}  // namespace madbind::sim
