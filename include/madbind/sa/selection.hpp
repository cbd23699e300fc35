// The serving side of the SA.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <madbind/sa/client.hpp>

namespace madbind::sa {

/// For make_reply.
constexpr mad_status status_of(refusal why) noexcept {
  return why == refusal::unsupported ? mad_status::unsupported_attribute : static_cast<mad_status>(raw(why) << 8);
}

namespace detail {

/// The reply to a Get or GetTable, while its records are gathered.
class MADBIND_API reply_builder {
public:
  reply_builder(const message& request, attribute served, std::size_t record_size, std::size_t most_bytes);

  /// Zeroed room for another record. Empty once the reply has become a refusal.
  std::span<std::byte> append();
  [[nodiscard]] bool refuses() const noexcept { return reply_.status() != mad_status::ok; }
  [[nodiscard]] message finish();

private:
  void refuse(mad_status status);

  message reply_;
  std::size_t stride_;
  std::size_t most_bytes_;
  std::size_t count_ = 0;
};

/// In a path query these describe the traffic to come, and select nothing.
constexpr bool is_wish(const field& at) noexcept {
  return at.name == "service_id" || at.name == "flow_label" || at.name == "hop_limit" || at.name == "traffic_class" ||
         at.name == "path_count" || at.name == "qos_class" || at.name == "preference";
}

template <class Value>
constexpr bool meets(selector how, Value wanted, Value found) noexcept {
  const auto size = [](Value code) {
    if constexpr (std::is_same_v<Value, rate>) {
      return gigabits(code);
    } else {
      return code;
    }
  };
  if (how == selector::greater_than) return size(found) > size(wanted);
  if (how == selector::less_than) return size(found) < size(wanted);
  return how == selector::best || found == wanted;
}

}  // namespace detail

/// The answer to one Get or GetTable: offer it your records, and it keeps those that the query selects.
///
///     sa::selection<sa::node_record> answer{request};
///     for (const sa::node_record& record : nodes) answer.offer(record);
///     bind.reply(std::move(answer).reply());
template <record_kind Record>
class selection {
public:
  /// A table of more than `most_bytes` is refused with no_resources. Any other method or attribute is refused too.
  explicit selection(const message& request, std::size_t most_bytes = std::size_t{256} << 20)
      : mask_{request.headers<wire::sa_header>().component_mask},
        any_capabilities_{request.modifier() >> 31 != 0},
        builder_{request, Record::attribute, Record::size, most_bytes} {
    std::array<std::byte, Record::size> bytes{};
    std::ranges::copy(request.data().first(std::min(bytes.size(), request.data().size())), bytes.begin());
    given_ = decode<Record>(bytes);
    const auto take = [this](const field& at, auto& wanted, const auto& value) {
      if ((mask_ & at.components) != 0) wanted = value;
    };
    Record::for_each_field(take, query_, given_);
  }

  /// The fields that the component mask names, with which to narrow your search, or to serve a Set or Delete.
  [[nodiscard]] const query_of<Record>& query() const noexcept { return query_; }

  /// An MTU, rate or packet life is compared as its selector says, and a P_Key by its partition.
  [[nodiscard]] bool matches(const Record& record) const {
    bool all = true;
    selector how = selector::exactly;
    const auto compare = [&]<class Value>(const field& at, const Value& wanted, const Value& found) {
      const bool named = (mask_ & at.components) != 0;
      if constexpr (std::is_same_v<Value, selector>) {
        how = named ? wanted : selector::exactly;
      } else if (named) {
        all = all && agrees(at, how, wanted, found);
      }
    };
    Record::for_each_field(compare, given_, record);
    return all;
  }

  /// Returns false once more records can make no difference.
  bool offer(const Record& record) {
    if (!builder_.refuses() && matches(record)) {
      if (const std::span<std::byte> place = builder_.append(); !place.empty()) encode(record, place);
    }
    return !builder_.refuses();
  }

  /// For async_reply. A Get is refused unless exactly one record was kept.
  [[nodiscard]] message reply() && { return builder_.finish(); }

private:
  template <class Value>
  [[nodiscard]] bool agrees(const field& at, selector how, const Value& wanted, const Value& found) const {
    if (std::is_same_v<Record, path_record> && detail::is_wish(at)) return true;
    if constexpr (std::is_same_v<Value, pkey>) {
      return same_partition(wanted, found);
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      const bool by_bits = at.name == "reversible" || at.name == "join_state" ||
                           (any_capabilities_ && at.name.starts_with("capabilities"));
      if (by_bits) return (static_cast<std::uint64_t>(wanted) & ~static_cast<std::uint64_t>(found)) == 0;
      return detail::meets(at.follows_selector ? how : selector::exactly, wanted, found);
    } else if constexpr (requires { wanted.size(); }) {
      // An array has one component, or one for each element.
      const int first = std::countr_zero(at.components);
      for (unsigned index = 0; index < wanted.size(); ++index) {
        const bool named = std::has_single_bit(at.components) || (mask_ >> first >> index & 1U) != 0;
        if (named && wanted[index] != found[index]) return false;
      }
      return true;
    } else {
      return wanted == found;
    }
  }

  std::uint64_t mask_;
  bool any_capabilities_;  ///< A port need only have the capabilities that the query names.
  Record given_;
  query_of<Record> query_;
  detail::reply_builder builder_;
};

}  // namespace madbind::sa
