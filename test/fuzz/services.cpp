// The targets in the services.
#include <madbind/sa/client.hpp>

#include "targets.hpp"
#include "tools/commands/acm/protocol.hpp"
#include "vendor/services/link/framer.hpp"
#include "vendor/services/link/negotiation.hpp"
#include "vendor/services/resolver/files.hpp"

namespace madbind::fuzz {
namespace {

template <class... Records>
void read_tables(const message& reply) {
  const auto read = [&reply]<class Record>(Record) {
    const auto records = sa::table<Record>::from(reply);
    for (std::size_t index = 0; records && index < records->size(); ++index) {
      std::array<std::byte, Record::size> again{};
      sa::encode((*records)[index], again);
      check(sa::decode<Record>(again) == (*records)[index]);
    }
  };
  (read(Records{}), ...);
}

struct counted_endpoints final : link::endpoint_source {
  result<link::offer> open(std::string_view transport) override {
    check(!is_open);
    if (transport == "broken") return error{errc::unsupported, "it is broken"};
    is_open = true;
    return link::offer{{method::set, 1, 1, 1}, {}};
  }
  void connect(const link::offer& theirs) override {
    check(is_open);
    has_failed = theirs.queue.mtu == 1;
  }
  [[nodiscard]] std::optional<error> failure() const override {
    check(is_open);
    return has_failed ? std::optional{error{errc::link_broken, "it has failed"}} : std::nullopt;
  }
  void close() override { is_open = has_failed = false; }

  bool has_failed = false;
  bool is_open = false;
};

}  // namespace

void sa_records(input bytes) {
  message reply{std::as_bytes(std::span{bytes.rest})};
  if (reply.bytes().size() < wire::data_offset(mgmt_class::subnet_admin)) return;  // The engine drops it.
  reply.header().mgmt_class = mgmt_class::subnet_admin;
  read_tables<sa::node_record, sa::port_record, sa::link_record, sa::switch_record, sa::path_record, sa::service_record,
              sa::member_record, sa::pkey_record, sa::guid_record, sa::sm_record, sa::linear_table_record,
              sa::multicast_table_record, sa::inform_record>(reply);
}

void resolver_files(input text) {
  const std::array ports{port_info{.device = "sim0", .number = 1, .pkeys = {default_pkey}}};
  (void)resolution::parse_hosts(text.rest, "input", {});
  (void)resolution::parse_routes(text.rest, "input", {});
  (void)resolution::parse_addresses(text.rest, "input", ports, {});
}

void resolver_socket(input bytes) {
  namespace acm = tools::acm;
  if (bytes.rest.size() < sizeof(acm::header)) return;
  const acm::header start = acm::header_of(bytes.rest);
  const std::optional<std::size_t> size = acm::size_of(start);
  if (!size || *size > bytes.rest.size()) return;
  const std::string request{bytes.rest.substr(0, *size)};
  (void)acm::path_in(request);
  const auto answer =
      acm::serve(request, [] { return std::vector<resolution::endpoint_info>{{.addresses = {lid{1}}}}; });
  const auto* wanted = std::get_if<resolution::lookup>(&answer);
  const std::string reply =
      wanted != nullptr ? acm::reply_to(start, *wanted, resolution::resolved{}) : std::get<std::string>(answer);
  check(reply.size() >= sizeof(acm::header));
}

void negotiation(input bytes) {
  time_point now{std::chrono::hours{1}};
  counted_endpoints near;
  counted_endpoints far;
  link::starter starter{near, {"broken", "verbs", "qp1"}, 1, now, std::chrono::seconds{5}};
  std::optional<link::acceptor> acceptor;
  // Each frame is either passed on, so that later states are reached, or replaced.
  while (!bytes.rest.empty()) {
    const auto action = bytes.take<std::uint8_t>();
    now += std::chrono::milliseconds{action & 0xf0};
    std::optional<link::negotiation_frame> asked = starter.poll(now);
    if ((action & 1) != 0) asked = bytes.take<link::negotiation_frame>();
    if (!asked) continue;
    if (!acceptor) acceptor.emplace(far, *asked, now);
    const link::negotiation_frame answer = acceptor->handle(*asked, now, (action & 4) != 0 ? "it is full" : "");
    starter.handle((action & 2) != 0 ? bytes.take<link::negotiation_frame>() : answer, now, now);
  }
  (void)starter.poll(now + std::chrono::seconds{5});
  check(starter.outcome().has_value());
}

void link_frames(input bytes) {
  constexpr std::uint32_t credits = 3;
  constexpr std::size_t largest = 300;
  link::stream_sender sender;
  link::stream_receiver receiver{credits, largest};
  link::framer framer{sender, receiver};
  framer.start(credits);
  std::vector<std::byte> buffer(link::framer::frame_size);
  std::size_t unacknowledged = 0;
  std::size_t unfinished = 0;
  const auto finish = [&unfinished](std::size_t count) {
    check(count <= unfinished);
    unfinished -= count;
  };
  while (!bytes.rest.empty()) {
    const auto action = bytes.take<std::uint8_t>();
    if ((action & 1) != 0) {
      sender.push(std::vector<std::byte>(action));
      ++unfinished;
    }
    if ((action & 2) != 0) framer.probe();
    while ((action & 4) != 0 && framer.write(buffer, 100) != 0) check(++unacknowledged <= link::framer::send_buffers);
    if ((action & 8) != 0 && unacknowledged > 0) {
      --unacknowledged;
      finish(framer.acknowledge().messages_delivered);
    }
    if ((action & 16) != 0) {
      const std::size_t size = bytes.take<std::uint8_t>();
      const std::string_view frame = bytes.rest.substr(0, size);
      bytes.rest.remove_prefix(frame.size());
      const auto news = framer.read(std::as_bytes(std::span{frame}), (action & 32) != 0);
      if (!news) return;
      finish(news->messages_delivered);
    }
    if ((action & 32) != 0) check(receiver.take().value_or(std::vector<std::byte>{}).size() <= largest);
  }
}

}  // namespace madbind::fuzz
