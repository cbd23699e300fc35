#include "transport/capture/recorder.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/base/environment.hpp"
#include "transport/capture/pcap_file.hpp"

namespace madbind::capture {
namespace {

/// What all the ports of a vendor write to.
struct tape {
  tape(std::unique_ptr<pcap_file> to, std::shared_ptr<time_source> times, log_sink sink) noexcept
      : file{std::move(to)}, clock{std::move(times)}, log{std::move(sink)} {}
  tape(const tape&) = delete;
  tape& operator=(const tape&) = delete;
  ~tape() {
    file->drain();
    flush();
  }

  std::unique_ptr<pcap_file> file;
  std::shared_ptr<time_source> clock;
  log_sink log;

  void flush() {
    file->flush();
    if (file->failure() != 0 && log)
      std::exchange(log, {})(log_level::error, incomplete_capture(file->failure()).message());
  }
};

class recording_channel final : public channel, channel_sink {
public:
  recording_channel(std::unique_ptr<channel> inner, std::shared_ptr<tape> out)
      : inner_{std::move(inner)}, tape_{std::move(out)}, port_{inner_->port()} {}

  [[nodiscard]] madbind::capabilities capabilities() const override { return inner_->capabilities(); }
  [[nodiscard]] port_info port() const override { return inner_->port(); }
  result<agent_id> register_agent(const agent_spec& spec) override { return inner_->register_agent(spec); }
  void unregister_agent(agent_id agent) override { inner_->unregister_agent(agent); }
  result<void> set_sm(bool is_sm) override { return inner_->set_sm(is_sm); }
  result<void> attach_group(const gid& group, lid group_lid) override { return inner_->attach_group(group, group_lid); }
  void detach_group(const gid& group, lid group_lid) override { inner_->detach_group(group, group_lid); }
  [[nodiscard]] int descriptor() const override { return inner_->descriptor(); }

  send_result send(std::span<const outgoing_packet> packets) override {
    const send_result sent = inner_->send(packets);
    for (const outgoing_packet& next : packets.first(std::min(sent.accepted, packets.size())))
      record(next.peer, next.bytes, true);
    return sent;
  }
  bool receive(channel_sink& sink) override {
    sink_ = &sink;
    return inner_->receive(*this);
  }
  bool arm() override {
    tape_->flush();
    return inner_->arm();
  }

private:
  void on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) override {
    record(source, bytes, false);
    sink_->on_packet(agent, source, bytes);
  }
  void on_expired(agent_id agent, const wire::mad_header& sent) override { sink_->on_expired(agent, sent); }
  void on_port_changed(const port_info& now, bool reregister) override {
    port_ = now;
    sink_->on_port_changed(now, reregister);
  }
  void on_gone(const error& cause) override { sink_->on_gone(cause); }

  // The headers are made up again from the address, since a transport does not show them.
  void record(const address& peer, std::span<const std::byte> bytes, bool outgoing) {
    packet seen{.service_level = peer.service_level};
    std::ranges::copy(bytes.first(std::min(bytes.size(), wire::mad_size)), wire::bytes_of(seen.mad).begin());
    const bool smp = is_smp(seen.mad.header.mgmt_class);
    seen.source =
        peer.lid == permissive_lid ? permissive_lid : lid{static_cast<std::uint16_t>(raw(port_.lid) | peer.path_bits)};
    seen.destination = peer.lid;
    seen.source_qp = smp ? queue_pair{0} : port_.qp;
    seen.destination_qp = smp ? queue_pair{0} : peer.qp;
    seen.qkey = smp ? 0 : peer.qkey;
    if (peer.pkey_index < port_.pkeys.size()) seen.partition = port_.pkeys[peer.pkey_index];
    if (const auto& global = peer.grh) {
      seen.grh = {outgoing ? port_.gid : global->gid, outgoing ? global->gid : port_.gid, global->flow_label,
                  global->traffic_class, global->hop_limit};
    }
    if (!outgoing) {
      std::swap(seen.source, seen.destination);
      std::swap(seen.source_qp, seen.destination_qp);
    }
    tape_->file->write(tape_->clock ? tape_->clock->now() : std::chrono::steady_clock::now(), seen);
  }

  std::unique_ptr<channel> inner_;
  std::shared_ptr<tape> tape_;
  port_info port_;
  channel_sink* sink_ = nullptr;
};

class recording_transport final : public transport {
public:
  recording_transport(std::shared_ptr<transport> inner, std::shared_ptr<tape> out) noexcept
      : inner_{std::move(inner)}, tape_{std::move(out)} {}

  [[nodiscard]] std::string_view name() const override { return inner_->name(); }
  result<std::vector<port_info>> ports() override { return inner_->ports(); }
  [[nodiscard]] std::shared_ptr<time_source> time() override { return inner_->time(); }

  result<std::unique_ptr<channel>> open(const port_info& port, std::function<void()> wake) override {
    auto opened = inner_->open(port, std::move(wake));
    if (!opened) return opened;
    return std::make_unique<recording_channel>(std::move(*opened), tape_);
  }
  result<std::shared_ptr<transport>> private_queue_pairs(pkey partition) override {
    auto own = inner_->private_queue_pairs(partition);
    if (!own) return own;
    return std::make_shared<recording_transport>(std::move(*own), tape_);
  }

private:
  std::shared_ptr<transport> inner_;
  std::shared_ptr<tape> tape_;
};

}  // namespace

result<std::shared_ptr<transport>> recorded(std::shared_ptr<transport> inner, const vendor_options& options) {
  using clock = pcap_file::clock;
  std::shared_ptr<time_source> time = inner->time();
  const result<limits> bounds = base::effective_limits(options.limits);
  if (!bounds) return bounds.error();
  auto file = pcap_file::create(options.capture, time ? clock::simulated : clock::steady, bounds->capture_bytes);
  if (!file) return file.error();
  return std::make_shared<recording_transport>(std::move(inner),
                                               std::make_shared<tape>(std::move(*file), std::move(time), options.log));
}

}  // namespace madbind::capture
