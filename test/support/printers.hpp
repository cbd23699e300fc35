// So that a failed comparison shows both values.
#pragma once

#include <boost/test/unit_test.hpp>
#include <chrono>
#include <cstddef>
#include <optional>
#include <ostream>
#include <tuple>
#include <type_traits>
#include <utility>

#include <madbind/address.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/port.hpp>
#include <madbind/text.hpp>
#include <madbind/types.hpp>

namespace madbind::test {

template <class... Values>
std::ostream& print_all(std::ostream& out, const Values&... values) {
  const char* before = "{";
  ((out << std::exchange(before, ", "), boost::test_tools::tt_detail::print_log_value<Values>{}(out, values)), ...);
  return out << '}';
}

}  // namespace madbind::test

namespace madbind {

inline std::ostream& operator<<(std::ostream& out, const port_event& value) {
  return out << "down " << value.went_down << " up " << value.came_up << " LID " << value.lid_changed << " SM "
             << value.sm_changed << " gone " << value.gone << " link " << value.link_changed;
}

namespace inspect {
inline std::ostream& operator<<(std::ostream& out, port_ref value) {
  return test::print_all(out, value.node, +value.number);
}
}  // namespace inspect

}  // namespace madbind

namespace boost::test_tools::tt_detail {

template <class Enum>
  requires(std::is_enum_v<Enum> && !std::is_convertible_v<Enum, int>)
struct print_log_value<Enum> {
  void operator()(std::ostream& out, Enum value) const { out << +static_cast<std::underlying_type_t<Enum>>(value); }
};

template <class Rep, class Period>
struct print_log_value<std::chrono::duration<Rep, Period>> {
  void operator()(std::ostream& out, std::chrono::duration<Rep, Period> span) const {
    out << std::chrono::nanoseconds{span}.count() << " ns";
  }
};

template <class Clock, class Duration>
struct print_log_value<std::chrono::time_point<Clock, Duration>> {
  void operator()(std::ostream& out, std::chrono::time_point<Clock, Duration> time) const {
    print_log_value<Duration>{}(out, time.time_since_epoch());
  }
};

template <class Value>
struct print_log_value<std::optional<Value>> {
  void operator()(std::ostream& out, const std::optional<Value>& maybe) const {
    if (maybe) return print_log_value<Value>{}(out, *maybe);
    out << "nothing";
  }
};

template <class First, class Second>
struct print_log_value<std::pair<First, Second>> {
  void operator()(std::ostream& out, const std::pair<First, Second>& both) const {
    madbind::test::print_all(out, both.first, both.second);
  }
};

template <class... Values>
struct print_log_value<std::tuple<Values...>> {
  void operator()(std::ostream& out, const std::tuple<Values...>& all) const {
    std::apply([&out](const Values&... each) { madbind::test::print_all(out, each...); }, all);
  }
};

}  // namespace boost::test_tools::tt_detail
