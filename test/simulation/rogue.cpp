#include "rogue.hpp"

#include <boost/asio/post.hpp>

namespace madbind::simulation {

rogue::rogue(const std::shared_ptr<transport>& node, boost::asio::io_context& context, dice& random) : random_{random} {
  channel_ =
      node->open(node->ports().value().front(), [this, &context] { post(context, [this] { listen(); }); }).value();
  agent_ = channel_->register_agent({work_class, 1, {method::set, method::send}, work_oui}).value();
  listen();
}

void rogue::listen() {
  do {
    channel_->receive(*this);
    for (auto& [source, mad] : std::exchange(heard_, {})) {
      mad.header.method = wire::is_response(mad.header) ? method::set : method::get_response;
      send_variations(source, mad);
    }
  } while (!channel_->arm());
}

void rogue::on_packet(agent_id /*agent*/, const address& source, std::span<const std::byte> bytes) {
  heard_.emplace_back(source, wire::view<wire::mad>(bytes));
}

void rogue::provoke(lid victim) {
  message start{work_class, random_.chance(50) ? method::set : method::send, work_attribute};
  start.header().tid = random_.below(4);
  start.headers<wire::vendor_header>().oui = work_oui;
  send_variations({.lid = victim}, start.headers<wire::mad>());
}

void rogue::send_variations(const address& to, const wire::mad& like) {
  constexpr std::array<std::uint32_t, 10> numbers{0, 1, 1, 2, 3, 65, 220, 440, 0x7fff'ffff, 0xffff'ffff};
  const auto any_number = [&] { return numbers.at(random_.below(numbers.size())); };
  for (std::size_t count = random_.below(4); count > 0 && packets_left_ > 0; --count, --packets_left_) {
    wire::mad mad = like;
    mad.rmpp = {.version = 1,
                .type = static_cast<wire::rmpp_type>(random_.chance(80) ? 1 + random_.below(2) : random_.below(6)),
                .flags = static_cast<std::uint8_t>(random_.below(8) | (random_.chance(80) ? 1 : 0)),
                .status = wire::rmpp_status::normal,
                .segment = any_number(),
                .length_or_window = any_number()};
    if (random_.chance(30)) wire::bytes_of(mad)[random_.below(40)] = static_cast<std::byte>(random_.below(256));
    const outgoing_packet packet{agent_, to, wire::bytes_of(mad)};
    channel_->send({&packet, 1});
  }
}

}  // namespace madbind::simulation
