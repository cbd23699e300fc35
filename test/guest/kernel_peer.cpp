// A plain libibumad program that leaves RMPP to the kernel, and uses nothing of madbind. See exchange.hpp.
#include <arpa/inet.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>

#include "exchange.hpp"

namespace {

// Above 2,000 ms, or the kernel stops resending; and with the retries, longer than its 40 s for a whole transfer.
constexpr int timeout_ms = 2500;
constexpr int retries = 18;

/// umad's header, the MAD's headers, then the data.
class record {
public:
  explicit record(std::size_t mad_size) : bytes_(umad_size() + std::max<std::size_t>(mad_size, 256)), size_{mad_size} {}

  ib_user_mad_t& umad() { return *reinterpret_cast<ib_user_mad_t*>(bytes_.data()); }
  umad_rmpp_packet& mad() { return *static_cast<umad_rmpp_packet*>(umad_get_mad(bytes_.data())); }
  std::size_t data_offset() { return mad().mad_hdr.mgmt_class == exchange::sa_class ? 56 : 40; }
  std::span<std::byte> data() { return std::span{bytes_}.subspan(umad_size(), size_).subspan(data_offset()); }

  void set_data(std::span<const std::byte> content, bool rmpp) {
    size_ = rmpp ? data_offset() + content.size() : 256;
    bytes_.resize(umad_size() + std::max<std::size_t>(size_, 256));
    std::ranges::copy(content, data().begin());
    mad().rmpp_hdr = {};
    if (rmpp) mad().rmpp_hdr = {1, 1, UMAD_RMPP_FLAG_ACTIVE, 0, 0, 0};
  }

  bool send(int port, int agent, int timeout) {
    return umad_send(port, agent, bytes_.data(), static_cast<int>(size_), timeout, retries) == 0;
  }

  static record receive(int port) {
    for (int length = 256;;) {
      record next{static_cast<std::size_t>(length)};
      const int outcome = umad_recv(port, next.bytes_.data(), &length, -1);
      next.size_ = static_cast<std::size_t>(length);
      if (outcome >= 0) return next;
      if (outcome != -ENOSPC) throw std::runtime_error{"umad_recv failed"};
    }
  }

private:
  std::vector<std::byte> bytes_;
  std::size_t size_;
};

int register_agent(int port, std::uint8_t of, std::uint64_t methods) {
  umad_reg_attr wanted{of,
                       static_cast<std::uint8_t>(of == exchange::sa_class ? 2 : 1),
                       0,
                       {methods, 0},
                       of == exchange::sa_class ? 0 : exchange::oui,
                       1};
  std::uint32_t agent = 0;
  if (umad_register2(port, &wanted, &agent) != 0) throw std::runtime_error{"umad_register2 failed"};
  return static_cast<int>(agent);
}

[[noreturn]] void serve(int port) {
  for (const std::uint8_t of : {exchange::sa_class, exchange::vendor_class}) register_agent(port, of, 0b1110);
  std::cout << "ready 1\n" << std::flush;
  std::set<std::tuple<std::uint32_t, std::uint8_t, std::size_t>> arrived;
  for (;;) {
    record request = record::receive(port);
    if (request.umad().status != 0) continue;
    umad_hdr& header = request.mad().mad_hdr;
    const std::size_t size = be32toh(header.attr_mod);
    const std::tuple key{request.umad().addr.qpn, header.mgmt_class, size};
    if (header.method == UMAD_METHOD_SEND) {
      if (std::ranges::equal(request.data(), exchange::pattern(size))) arrived.insert(key);
      continue;
    }
    header.method = UMAD_METHOD_GET_RESP;
    const std::uint16_t attribute = be16toh(header.attr_id);
    std::vector<std::byte> content{request.data().begin(), request.data().end()};
    if (attribute == exchange::table) content = exchange::pattern(size);
    if (attribute == exchange::receipt) content = {static_cast<std::byte>(arrived.contains(key))};
    request.set_data(content, attribute != exchange::receipt);
    request.umad().addr.qkey = htobe32(UMAD_QKEY);
    // This fails for a repeated request whose reply is still being sent, which is as it should be.
    request.send(port, static_cast<int>(request.umad().agent_id), 0);
  }
}

class client {
public:
  client(int port, const char* peer, std::uint32_t qp, std::uint8_t of)
      : port_{port}, agent_{register_agent(port, of, 0)}, of_{of} {
    to_.qpn = htobe32(qp);
    to_.qkey = htobe32(UMAD_QKEY);
    to_.grh_present = 1;
    to_.hop_limit = 64;
    if (inet_pton(AF_INET6, peer, &to_.gid) == 1) return;
    to_.grh_present = 0;
    to_.lid = htobe16(static_cast<std::uint16_t>(std::stoul(peer)));
  }

  bool exchange(char kind, std::size_t size) {
    const std::vector<std::byte> content = exchange::pattern(size);
    if (kind != 's') {
      send(kind == 'r' ? UMAD_METHOD_GET : UMAD_METHOD_SET, kind == 'r' ? exchange::table : exchange::echo, size);
      std::optional<record> answer = reply();
      return answer && std::ranges::equal(answer->data(), content);
    }
    send(UMAD_METHOD_SEND, exchange::echo, size);
    for (int tries = 0; tries < 600; ++tries, usleep(100'000)) {
      send(UMAD_METHOD_GET, exchange::receipt, size);
      if (std::optional<record> answer = reply(); answer && answer->data()[0] == std::byte{1}) return true;
    }
    return false;
  }

private:
  void send(std::uint8_t method, std::uint16_t attribute, std::size_t size) {
    record request{256};
    request.umad().addr = to_;
    request.mad().mad_hdr = {1,
                             of_,
                             static_cast<std::uint8_t>(of_ == exchange::sa_class ? 2 : 1),
                             method,
                             0,
                             0,
                             htobe64(++tid_),
                             htobe16(attribute),
                             0,
                             htobe32(static_cast<std::uint32_t>(size))};
    const std::uint32_t oui = htobe32(exchange::oui);
    if (of_ == exchange::vendor_class) std::memcpy(&request.mad().data, &oui, sizeof(oui));
    if (method != UMAD_METHOD_GET) request.set_data(exchange::pattern(size), true);
    // After an RMPP request the kernel waits just once, whatever the retries, and that must cover the whole reply.
    const int timeout = method == UMAD_METHOD_SET ? timeout_ms * (retries + 1) : timeout_ms;
    if (!request.send(port_, agent_, method == UMAD_METHOD_SEND ? 0 : timeout))
      throw std::runtime_error{"umad_send failed"};
  }

  [[nodiscard]] std::optional<record> reply() const {
    for (;;) {
      record answer = record::receive(port_);
      if ((be64toh(answer.mad().mad_hdr.tid) & 0xffffffffU) != tid_) continue;
      if (answer.umad().status == 0 && answer.mad().mad_hdr.status == 0) return answer;
      std::cerr << "errno " << answer.umad().status << ", MAD status " << be16toh(answer.mad().mad_hdr.status) << '\n';
      return std::nullopt;
    }
  }

  int port_;
  int agent_;
  std::uint8_t of_;
  ib_mad_addr_t to_{};
  std::uint32_t tid_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words{argv, argv + argc};
  const int port = umad_open_port(words.at(2).c_str(), 1);
  if (port < 0) throw std::runtime_error{"umad_open_port failed"};
  if (words.at(1) == "serve") serve(port);
  client asker{port, words.at(3).c_str(), static_cast<std::uint32_t>(std::stoul(words.at(4))),
               words.at(5) == "sa" ? exchange::sa_class : exchange::vendor_class};
  return exchange::run_all(words, [&asker](char kind, std::size_t size) { return asker.exchange(kind, size); });
}
