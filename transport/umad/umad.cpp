#include "transport/umad/umad.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <boost/circular_buffer.hpp>
#include <climits>
#include <cstring>
#include <utility>

#include "transport/base/posix.hpp"
#include "transport/base/thread.hpp"
#include "transport/rdma/device_errors.hpp"
#include "transport/rdma/port_watcher.hpp"
#include "transport/rdma/signal_set.hpp"
#include "transport/umad/device_file.hpp"

namespace madbind::umad {
namespace {

// With a timeout of 1 to 2,000 ms the kernel stops resending an RMPP message after its first ACK.
constexpr std::uint32_t shortest_kernel_rmpp_timeout_ms = 2001;
constexpr std::uint32_t kernel_rmpp_retries = 3;

// The umad device itself reports nothing about its port.
std::unique_ptr<rdma::monitor> make_monitor(const library& umad, bool is_real, bool state_only, port_info& port) {
  const auto read = [&umad](const port_info& before) { return read_again(umad, before); };
  std::unique_ptr<rdma::monitor> made;
  if (is_real && state_only) {
    made = rdma::watch_state(port);
  } else if (is_real) {
    made =
        rdma::watch_by_verbs(port, [read](ibv_context& /*device*/, const port_info& before) { return read(before); });
  }
  return made ? std::move(made) : rdma::watch_by_reading(read);
}

class umad_channel final : public channel {
public:
  umad_channel(const library& umad, local_port where, const transport_options& options, std::function<void()> wake)
      : umad_{umad},
        where_{std::move(where)},
        kernel_rmpp_{options.kernel_rmpp},
        wake_{std::move(wake)},
        watcher_{[this, state_only = options.watch_state_only](port_info& port) {
                   return make_monitor(umad_, files_.front()->descriptor() >= 0, state_only, port);
                 },
                 wake_} {}

  result<void> open() {
    const auto own = open_file({where_.info.device, where_.info.number});
    if (!own) return own.error();
    if (is_split()) {
      auto signals = rdma::signal_set({(*own)->descriptor()});
      if (!signals) return signals.error();
      both_halves_ = std::move(*signals);
    }
    return watcher_.start(where_.info);
  }

  [[nodiscard]] madbind::capabilities capabilities() const override {
    return {.qp0 = where_.info.link_layer == link_layer::infiniband,
            .qp1 = true,
            .whole_messages = kernel_rmpp_,
            .holds_tids = files_.front()->acts_as_kernel(),
            .polls_port = true,
            .costly_receive = files_.front()->descriptor() >= 0};
  }
  [[nodiscard]] port_info port() const override { return where_.info; }
  [[nodiscard]] int descriptor() const override {
    return is_split() ? both_halves_.get() : files_.front()->descriptor();
  }

  result<agent_id> register_agent(const agent_spec& spec) override {
    result<device_file*> file = files_.front().get();
    if (is_smp(spec.mgmt_class) && where_.smi && is_split())
      file = files_.size() > 1 ? files_.back().get() : open_file(*where_.smi);
    if (!file) return file.error();
    const auto number = (*file)->register_agent(spec, kernel_rmpp_);
    if (!number) return number.error();
    // The device gives a number out again as soon as it is free, so the vendor gets one of ours.
    return agents_.emplace_back(agent{agent_id{++last_id_}, *file, *number, spec.mgmt_class}).id;
  }

  void unregister_agent(agent_id id) override {
    const auto found = std::ranges::find(agents_, id, &agent::id);
    if (found == agents_.end()) return;
    found->file->unregister_agent(found->number);
    if (found->companion) found->file->unregister_agent(*found->companion);
    agents_.erase(found);
  }

  result<void> set_sm(bool is_sm) override {
    if (!is_sm) issm_.reset();
    if (!is_sm || issm_) return {};
    const device_port at = where_.smi.value_or(device_port{where_.info.device, where_.info.number});
    std::array<char, PATH_MAX> path{};
    if (umad_.get_issm_path(at.device.c_str(), at.number, path.data(), path.size()) < 0) {
      return error{errc::unsupported, "the port has no issm device"};
    }
    issm_ = base::unique_fd{::open(path.data(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (issm_) return {};
    if (errno == EAGAIN) return error{errc::in_use, "another subnet manager is running on this port"};
    return rdma::open_error(path.data(), errno);
  }

  send_result send(std::span<const outgoing_packet> packets) override {
    send_result outcome;
    while (outcome.accepted < packets.size() && !outcome.error) {
      const std::span<const outgoing_packet> rest = packets.subspan(outcome.accepted);
      error_code problem;
      device_file* file = encode_for_one_file(rest, problem);
      if (file == nullptr) return {outcome.accepted, problem};
      const send_result written = write_records(*file);
      for (const outgoing_packet& sent : rest.first(written.accepted)) note_reply(sent);
      outcome = {outcome.accepted + written.accepted, written.error};
    }
    // The kernel refuses a reply while its twin, the answer to a repeated request, is still being sent.
    if (outcome.error == base::errno_code(EINVAL) &&
        std::ranges::count(recent_replies_, reply_key_of(packets[outcome.accepted])) != 0) {
      outcome.error = errc::duplicate_reply;
    }
    if (encoded_.capacity() > std::size_t{1} << 20) std::vector<std::byte>{}.swap(encoded_);
    return outcome;
  }

  bool receive(channel_sink& sink) override {
    bool more = false;
    for (const auto& file : files_) {
      const std::pair<device_file*, channel_sink*> route{file.get(), &sink};
      more = file->read([this, &route](std::span<const std::byte> record) {
        report(*route.first, record, *route.second);
      }) || more;
      if (const error_code cause = file->failure()) {
        sink.on_gone({errc::port_gone, "the device has gone: " + cause.message()});
        return false;
      }
    }
    if (!watcher_.has_news()) return more;
    // The device's own file tells when it has gone.
    if (const rdma::port_news news = watcher_.take_news(where_.info); news.now) {
      where_.info = *news.now;
      sink.on_port_changed(where_.info, news.reregister);
    }
    return more;
  }

  bool arm() override {
    return std::ranges::all_of(files_, [](const auto& file) { return file->arm(); });
  }

  void unlock_while_sending(std::mutex& guard) override { guard_ = &guard; }

private:
  struct agent {
    agent_id id;
    device_file* file;
    std::uint32_t number;
    mgmt_class of;
    std::optional<std::uint32_t> companion{};
  };
  using reply_key = std::tuple<std::uint64_t, mgmt_class, address>;

  [[nodiscard]] bool is_split() const noexcept { return where_.smi && where_.smi->device != where_.info.device; }

  result<device_file*> open_file(const device_port& which) {
    auto opened = device_file::open(umad_, which, kernel_rmpp_, wake_);
    if (!opened) return opened.error();
    if (both_halves_ && !rdma::add_signal(both_halves_, (*opened)->descriptor())) {
      return base::errno_error("cannot wait for the device");
    }
    return files_.emplace_back(std::move(*opened)).get();
  }

  // The kernel lets an agent send any class, but only those that have RMPP if the agent has, and the other way round
  // it reassembles nothing. So a bind that sends a class of the other kind gets a second agent.
  result<std::uint32_t> number_for(agent& sender, mgmt_class of) const {
    sender.file->expect_replies_in(of);
    if (has_rmpp(of) == has_rmpp(sender.of) || !sender.file->acts_as_kernel()) return sender.number;
    if (sender.companion) return *sender.companion;
    const mgmt_class kind = has_rmpp(of) ? mgmt_class::subnet_admin : mgmt_class::performance;
    auto number = sender.file->register_agent({kind, usual_version(kind)}, kernel_rmpp_);
    if (number) sender.companion = *number;
    return number;
  }

  send_result write_records(device_file& to) {
    const send_result written = [&] {
      const base::scoped_unlock meanwhile{guard_};
      return to.write(records_);
    }();
    if (written.error == errc::port_gone) to.note_gone();
    return written;
  }

  static reply_key reply_key_of(const outgoing_packet& packet) noexcept {
    const auto& header = wire::view<wire::mad_header>(packet.bytes);
    return {header.tid, header.mgmt_class, packet.peer};
  }

  void note_reply(const outgoing_packet& sent) {
    if (wire::is_response(wire::view<wire::mad_header>(sent.bytes))) recent_replies_.push_back(reply_key_of(sent));
  }

  [[nodiscard]] record_header header_for(const outgoing_packet& packet, std::uint32_t sender) const noexcept {
    const auto& header = wire::view<wire::mad_header>(packet.bytes);
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(packet.reply_timeout).count();
    record_header made{.agent = sender,
                       .status = 0,
                       .timeout_ms = static_cast<std::uint32_t>(std::min<std::int64_t>(timeout, INT_MAX)),
                       .retries = 0,  // The engine retries, so that it can back off and be cancelled.
                       .length = 0,
                       .address = device_address(packet.peer, is_smp(header.mgmt_class))};
    const bool whole = kernel_rmpp_ && has_rmpp(header.mgmt_class) &&
                       (wire::view<wire::vendor_header>(packet.bytes).rmpp.flags & wire::rmpp_header::active) != 0;
    if (whole) made.retries = kernel_rmpp_retries;
    if (whole && timeout != 0) made.timeout_ms = std::max(made.timeout_ms, shortest_kernel_rmpp_timeout_ms);
    return made;
  }

  /// Fills `records_` with the leading packets that go to one file. Null, with `problem` set, if not even the first
  /// can.
  device_file* encode_for_one_file(std::span<const outgoing_packet> packets, error_code& problem) {
    std::size_t total = 0;
    for (const outgoing_packet& next : packets) total += sizeof(record_header) + next.bytes.size();
    encoded_.resize(std::max(encoded_.size(), total));
    records_.clear();
    device_file* file = nullptr;
    std::span<std::byte> room = encoded_;
    for (const outgoing_packet& next : packets) {
      const auto sender = std::ranges::find(agents_, next.agent, &agent::id);
      if (sender == agents_.end()) problem = errc::unbound;
      if (sender == agents_.end() || (file != nullptr && file != sender->file)) break;
      const auto number = number_for(*sender, wire::view<wire::mad_header>(next.bytes).mgmt_class);
      if (!number) problem = number.error().code();
      if (!number) break;
      file = sender->file;
      const record_header header = header_for(next, *number);
      std::memcpy(room.data(), &header, sizeof(header));
      std::memcpy(&room[sizeof(header)], next.bytes.data(), next.bytes.size());
      room = room.subspan(records_.emplace_back(room.first(sizeof(header) + next.bytes.size())).size());
    }
    return file;
  }

  void report(const device_file& from, std::span<const std::byte> record, channel_sink& sink) {
    if (record.size() < sizeof(record_header)) return sink.on_packet({}, {}, {});  // So that it is counted.
    record_header header{};
    std::memcpy(&header, record.data(), sizeof(header));
    std::span<const std::byte> bytes = record.subspan(sizeof(header));
    const bool is_short = bytes.size() < wire::mad_size;
    if (is_short) std::ranges::copy(bytes, wire::bytes_of(padded_ = {}).begin());
    const wire::mad& mad = is_short ? padded_ : wire::view<wire::mad>(bytes);

    const auto owner = std::ranges::find_if(agents_, [&](const agent& one) {
      return one.file == &from && (one.number == header.agent || one.companion == header.agent);
    });
    // A request of another class was queued for an earlier agent with this number.
    const bool known = owner != agents_.end() &&
                       (header.status != 0 || wire::is_response(mad.header) || owner->of == mad.header.mgmt_class);
    const agent_id id = known ? owner->id : agent_id{};
    if (header.status != 0) return sink.on_expired(id, mad.header);
    // A wire pads short MADs, but ibsim does not.
    if (is_short && !(kernel_rmpp_ && wire::is_rmpp(mad))) bytes = wire::bytes_of(mad);
    sink.on_packet(id, source_of(header.address, is_smp(mad.header.mgmt_class)), bytes);
  }

  const library& umad_;
  local_port where_;
  bool kernel_rmpp_;
  std::function<void()> wake_;
  std::mutex* guard_ = nullptr;
  std::vector<std::unique_ptr<device_file>> files_;  ///< The port's own, then a split adapter's SMI half.
  base::unique_fd both_halves_;
  base::unique_fd issm_;
  rdma::port_watcher watcher_;
  std::vector<agent> agents_;
  std::uint32_t last_id_ = 0;
  wire::mad padded_{};
  std::vector<std::byte> encoded_;
  std::vector<std::span<std::byte>> records_;
  boost::circular_buffer<reply_key> recent_replies_ = boost::circular_buffer<reply_key>(128);
};

class umad_transport final : public transport {
public:
  umad_transport(const library& umad, const transport_options& options) noexcept : umad_{umad}, options_{options} {}

  [[nodiscard]] std::string_view name() const override { return "umad"; }

  result<std::vector<port_info>> ports() override {
    auto found = list_ports(umad_);
    if (!found) return found.error();
    listed_ = std::move(*found);
    std::vector<port_info> infos;
    std::ranges::transform(listed_, std::back_inserter(infos), &local_port::info);
    return infos;
  }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
    const auto found = std::ranges::find_if(listed_, [&which](const local_port& one) {
      return one.info.device == which.device && one.info.number == which.number;
    });
    if (found == listed_.end() || found->info.unreadable) {
      return error{errc::no_such_port, "libibumad cannot read its attributes in /sys/class/infiniband"};
    }
    auto made = std::make_unique<umad_channel>(umad_, *found, options_, std::move(wake));
    if (const auto opened = made->open(); !opened) return opened.error();
    return made;
  }

  result<std::shared_ptr<transport>> private_queue_pairs(pkey partition) override {
    return options_.queue_pairs(partition);
  }

private:
  const library& umad_;
  transport_options options_;
  std::vector<local_port> listed_;
};

}  // namespace

result<std::shared_ptr<transport>> make_transport(const transport_options& options) {
  const auto umad = library::load();
  if (!umad) return umad.error();
  return std::make_shared<umad_transport>(**umad, options);
}

}  // namespace madbind::umad
