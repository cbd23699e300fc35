// Values as bytes between two processes of one build. A struct is its fields in order, so it needs no code of its own.
#pragma once

#include <array>
#include <boost/mp11/algorithm.hpp>
#include <boost/pfr/core.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <madbind/types.hpp>

namespace madbind::sim::protocol {

template <class Value>
concept scalar = std::is_arithmetic_v<Value> || std::is_enum_v<Value> || std::is_same_v<Value, duration>;

class encoder {
public:
  std::string bytes;

  template <class Value>
  void put(const Value& value) {
    if constexpr (scalar<Value>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }
  void put(std::string_view text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  void put(const std::string& text) { put(std::string_view{text}); }
  void put(const method_set& methods) { put(methods.mask()); }
  template <class Item, std::size_t Size>
  void put(const std::array<Item, Size>& items) {
    for (const Item& next : items) put(next);
  }
  template <class Item>
  void put(const std::vector<Item>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const Item& next : items) put(next);
  }
  template <class Value>
  void put(const std::optional<Value>& maybe) {
    put(maybe.has_value());
    if (maybe) put(*maybe);
  }
  template <class... Kinds>
  void put(const std::variant<Kinds...>& one) {
    put(static_cast<std::uint8_t>(one.index()));
    std::visit([this](const auto& value) { this->put(value); }, one);
  }
};

/// Takes any bytes. An enumeration may come out with any value, and a string_view points into the bytes.
class decoder {
public:
  explicit decoder(std::string_view bytes) noexcept : rest_{bytes} {}

  [[nodiscard]] bool has_taken_all() const noexcept { return !has_failed_ && rest_.empty(); }

  template <class Value>
  void take(Value& value) {
    if constexpr (scalar<Value>) {
      take_bytes(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    } else {
      boost::pfr::for_each_field(value, [this](auto& field) { this->take(field); });
    }
  }
  void take(bool& flag) { flag = number_below<std::uint8_t>(2) == 1; }
  void take(std::string_view& text) { text = take_bytes(length()); }
  void take(std::string& text) { text = take_bytes(length()); }
  void take(method_set& methods) {
    method_set::mask_type mask{};
    take(mask);
    methods = method_set::from_mask(mask);
  }
  template <class Item, std::size_t Size>
  void take(std::array<Item, Size>& items) {
    for (Item& next : items) take(next);
  }
  template <class Item>
  void take(std::vector<Item>& items) {
    for (std::size_t left = length(); left > 0 && !has_failed_; --left) take(items.emplace_back());
  }
  template <class Value>
  void take(std::optional<Value>& maybe) {
    if (number_below<std::uint8_t>(2) == 1) take(maybe.emplace());
  }
  template <class... Kinds>
  void take(std::variant<Kinds...>& one) {
    boost::mp11::mp_with_index<sizeof...(Kinds)>(number_below<std::uint8_t>(sizeof...(Kinds)),
                                                 [&](auto index) { this->take(one.template emplace<index>()); });
  }

private:
  std::string_view take_bytes(std::size_t count) noexcept {
    has_failed_ = has_failed_ || count > rest_.size();
    const std::string_view taken = rest_.substr(0, has_failed_ ? 0 : count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class Number>
  std::size_t number_below(std::size_t limit) {
    Number number = 0;
    take(number);
    has_failed_ = has_failed_ || number >= limit;
    return has_failed_ ? 0 : number;
  }

  std::size_t length() { return number_below<std::uint32_t>(rest_.size()); }

  std::string_view rest_;
  bool has_failed_ = false;
};

template <class Value>
std::string encode(const Value& value) {
  encoder out;
  out.put(value);
  return std::move(out.bytes);
}

/// Nothing unless the bytes are one such value exactly.
template <class Value>
std::optional<Value> decode(std::string_view bytes) {
  decoder in{bytes};
  Value value{};
  in.take(value);
  return in.has_taken_all() ? std::optional{std::move(value)} : std::nullopt;
}

}  // namespace madbind::sim::protocol
