#pragma once

#include <string>
#include <string_view>

#include "transport/base/posix.hpp"
#include "transport/sim/served/codec.hpp"
#include "transport/sim/served/protocol.hpp"

namespace madbind::sim {

/// A client's socket to a served fabric.
class connection {
public:
  static result<connection> open(std::string_view fabric_name);

  /// Blocks, for a bounded time. Doorbells that come meanwhile are swallowed. After a failure to get an answer the
  /// connection is shut, so that a late one is never taken for the next.
  template <class Call>
  result<typename Call::reply> ask(Call question, base::unique_fd* attached = nullptr) {
    const result<std::string> bytes = exchange(std::move(question), attached);
    if (!bytes) return bytes.error();
    std::optional<typename Call::reply> answer = protocol::decode<typename Call::reply>(*bytes);
    if (!answer) return give_up("gives an answer that makes no sense");
    return std::move(*answer);
  }
  /// For a call whose reply has nothing in it.
  result<void> tell(const protocol::call& order) {
    const result<std::string> bytes = exchange(order, nullptr);
    return bytes ? result<void>{} : bytes.error();
  }

  [[nodiscard]] int socket() const noexcept { return socket_.get(); }
  void renumber(int lowest) noexcept { socket_.renumber(lowest); }
  [[nodiscard]] const std::string& fabric_name() const noexcept { return name_; }

private:
  connection(base::unique_fd socket, std::string_view name) : socket_{std::move(socket)}, name_{name} {}

  result<std::string> exchange(const protocol::call& question, base::unique_fd* attached);
  error give_up(std::string_view cause);

  base::unique_fd socket_;
  std::string name_;
};

}  // namespace madbind::sim
