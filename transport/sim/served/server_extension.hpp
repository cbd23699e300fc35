#pragma once

#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {

/// Something in the server's own process that works on its fabric directly, such as the ports of a guest's kernel.
class server_extension {
public:
  [[nodiscard]] virtual int descriptor() const = 0;
  /// Before the first client is let in.
  virtual void start(model& fabric) = 0;
  /// On the server's thread, while the descriptor is readable.
  virtual void serve(model& fabric) = 0;

protected:
  ~server_extension() = default;
};

}  // namespace madbind::sim
