// What every test file needs.
#pragma once

#include <boost/test/unit_test.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/message.hpp>
#include <madbind/types.hpp>

#include "printers.hpp"

namespace madbind::test {

using namespace std::chrono_literals;
using bytes = std::vector<std::byte>;

inline const boost::test_tools::per_element each_element;
inline constexpr time_point t0{1000s};

/// Data in which no two segments are alike.
inline bytes pattern(std::size_t size, std::size_t salt = 0) {
  bytes made(size);
  for (std::size_t at = 0; at < size; ++at) made[at] = static_cast<std::byte>((at * 7) + (at / 251) + salt + 1);
  return made;
}

inline bytes from_numbers(std::initializer_list<std::uint8_t> numbers) {
  const auto view = std::as_bytes(std::span{numbers.begin(), numbers.size()});
  return {view.begin(), view.end()};
}

inline bool same(std::span<const std::byte> one, std::span<const std::byte> other) {
  return std::ranges::equal(one, other);
}

inline bool mentions(std::string_view text, std::string_view part) {
  const bool found = text.find(part) != std::string_view::npos;
  if (!found) BOOST_TEST_INFO("the text is: " << text);
  return found;
}

/// The value that a test cannot go on without.
template <class Optional>
auto must(Optional&& maybe) {
  if (!maybe.has_value()) throw std::runtime_error{"a value is missing"};
  return *std::forward<Optional>(maybe);
}

}  // namespace madbind::test
