// The file that `madbind save` writes. docs/saved-fabrics.md defines it.
#pragma once

#include <array>
#include <boost/crc.hpp>
#include <cstdint>
#include <string>
#include <string_view>

#include <madbind/inspect/snapshot.hpp>
#include <madbind/limits.hpp>

#include "transport/base/line_cursor.hpp"
#include "transport/ib/names.hpp"

namespace madbind::sim {

namespace saved {

inline constexpr std::string_view magic = "madbind-fabric";
inline constexpr unsigned version = 2;

/// Each by the number of its enumerator.
inline constexpr std::array<std::string_view, 4> depths{"cables", "links", "routes", "everything"};
inline constexpr std::array<std::string_view, 7> subjects{"neighbor", "duplicate_guid", "port", "routes",
                                                          "tables",   "service_levels", "sa"};
inline constexpr std::array<std::string_view, 4> sm_states{"not_active", "discovering", "standby", "master"};

/// Over the tokens alone, so that it survives other line endings, blanks, comments and capitals.
class checksum {
public:
  void add(base::line_cursor line) {
    while (line.has_token()) {
      const std::string_view token = line.take_token();
      const bool is_text = token.starts_with('"');
      for (const char letter : token)
        sum_.process_byte(static_cast<unsigned char>(is_text ? letter : base::lower_case(letter)));
      sum_.process_byte(' ');
    }
  }
  [[nodiscard]] std::uint32_t value() const { return sum_.checksum(); }

private:
  boost::crc_32_type sum_;
};

}  // namespace saved

std::string saved_text(const inspect::snapshot& fabric);

/// `text` is plain text.
bool is_saved_fabric(std::string_view text);
/// `name` stands for the file in messages.
result<inspect::snapshot> parse_saved(std::string_view text, std::string_view name, const limits& bounds);

}  // namespace madbind::sim
