#pragma once

#include <cstdint>
#include <optional>

#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::capture {

struct global_header {
  gid source;
  gid destination;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
};

/// A MAD on the wire, with what its LRH, GRH, BTH and DETH say.
struct packet {
  lid source{};
  lid destination{};
  queue_pair source_qp{};
  queue_pair destination_qp{};
  std::uint32_t qkey = 0;
  pkey partition = default_pkey;
  std::uint8_t service_level = 0;
  std::optional<global_header> grh{};
  wire::mad mad{};

  [[nodiscard]] bool is_smp() const noexcept { return destination_qp == queue_pair{0}; }
  [[nodiscard]] wire::smp& smp() noexcept { return wire::view<wire::smp>(wire::bytes_of(mad)); }
  [[nodiscard]] const wire::smp& smp() const noexcept { return wire::view<wire::smp>(wire::bytes_of(mad)); }

  /// From the LRH to the ICRC, in units of four bytes: what the LRH and the data counters say.
  [[nodiscard]] std::uint16_t words() const noexcept { return grh ? 82 : 72; }
};

}  // namespace madbind::capture
