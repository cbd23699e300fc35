#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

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
    if constexpr (std::is_void_v<typename Call::reply>) {
      if (bytes->empty()) return {};
    } else if (auto answer = protocol::decode<typename Call::reply>(*bytes)) {
      return std::move(*answer);
    }
    return give_up("gives an answer that makes no sense");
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

/// Opens a port of the fabric at the other end of `link`. In served_channel.cpp.
result<std::unique_ptr<node_channel>> open_served_channel(connection link, const protocol::open& which,
                                                          std::function<void()> wake);

}  // namespace madbind::sim
