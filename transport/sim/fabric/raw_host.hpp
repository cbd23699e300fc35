#pragma once

#include <cstdint>

#include <madbind/address.hpp>

#include "transport/capture/packet.hpp"

namespace madbind::sim {

/// A host with a kernel of its own, which takes a port's packets as they come off the wire. The fabric does for it only
/// what an adapter does: it keeps no agents, leaves TIDs and Q_Keys alone, and serves a request only when asked to.
/// Its functions must not call the fabric.
class raw_host {
public:
  virtual void receive(const capture::packet& arrived, const address& source) = 0;
  virtual void port_changed(bool reregister) = 0;

  /// It takes SMPs too, and makes the first and last step of a directed route itself. A virtual function does not.
  bool has_qp0 = true;

protected:
  ~raw_host() = default;
};

/// What a port's own agents have made of a MAD.
enum class agent_verdict : std::uint8_t { passed, answered, consumed };

}  // namespace madbind::sim
