#include "services.hpp"

namespace madbind::simulation {
namespace {

guid guid_for(lid port) { return guid{0x1000U + raw(port)}; }
bytes link_message(std::size_t number) { return contents(number == 1 ? 70'000 : 100 * number, number); }

}  // namespace

services::services(vendor& ports, ledger& open, tally& seen) : ports_{ports}, open_{open}, seen_{seen} {
  auto opened = link::listener::open(ports_);
  if (!opened) return;
  listener_.emplace(std::move(*opened));
  accept();
}

void services::stop() {
  names_.reset();
  listener_.reset();
  administrator_.reset();
}

void services::accept() {
  listener_->async_accept([this](result<link::connection> made) {
    if (!made) return;
    read_link(links_.emplace_back(std::move(*made)), 0);
    if (listener_) accept();
  });
}

void services::read_link(link_end& end, std::size_t number) {
  end->async_receive([this, &end, number](const result<bytes>& got) {
    if (!got) return end.reset();
    require(*got == link_message(number), "a link delivered a message damaged, twice or out of order");
    ++seen_.link_messages;
    if (end) read_link(end, number + 1);
  });
}

void services::connect(lid peer) {
  int& open = open_["an operation of a link"];
  ++open;
  link::connector{ports_}.async_connect({.lid = peer}, [this, &open](result<link::connection> made) {
    --open;
    if (!made) return;
    link_end& end = links_.emplace_back(std::move(*made));
    open += 4;
    for (std::size_t number = 0; number < 3; ++number)
      end->async_send(link_message(number), [&open](const result<void>& /*either*/) { --open; });
    end->async_close([&open, &end](const result<void>& /*either*/) {
      --open;
      end.reset();
    });
  });
}

void services::become_administrator() {
  administrator_ = ports_.bind({.mgmt_class = mgmt_class::subnet_admin, .methods = {method::get, method::set}}).value();
  administer();
}

void services::administer() {
  administrator_->async_receive([this](error_code code, const message& request) {
    if (code || !administrator_) return;
    message reply = make_reply(request);
    if (request.attribute() == sa::path_record::attribute) {
      auto path = sa::decode<sa::path_record>(request.data());
      path.dgid = {default_subnet_prefix, guid_for(path.dlid)};
      sa::encode(path, reply.data());
    } else {
      reply.set_data(request.data());
    }
    administrator_->async_reply(std::move(reply), [](error_code, const message&) {});
    administer();
  });
}

void services::look_up(lid wanted) {
  if (!names_) {
    auto opened = resolver::open(ports_, {.providers = {resolution::sa_provider()}, .cache_entries = 2});
    if (!opened) return;
    names_ = std::move(*opened);
  }
  ++open_["a lookup"];
  names_->async_resolve({wanted}, [this, wanted](const result<resolution::resolved>& found) {
    --open_["a lookup"];
    if (!found) return;
    require(found->path.dgid.guid == guid_for(wanted), "a lookup gave another port's path");
    ++seen_.lookups;
  });
}

}  // namespace madbind::simulation
