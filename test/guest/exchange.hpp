// What the two peer programs agree on. Both take the same command line:
//
//   PEER serve DEVICE                              prints "ready QP", and answers in both classes
//   PEER ask DEVICE GID|LID QP CLASS KINDS SIZE... prints "ok KIND SIZE SECONDS" for each exchange whose bytes match
//
// CLASS is sa or vendor. KINDS has a letter for each kind of transfer:
//
//   r   a plain Get of `table`, whose modifier is a size; the RMPP reply has that much of the pattern
//   d   an RMPP Set of `echo` with the pattern; the RMPP reply has it too
//   s   an RMPP Send of `echo` with the pattern; then plain Gets of `receipt` until the server says that it is whole
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace exchange {

inline constexpr std::uint8_t sa_class = 0x03;
inline constexpr std::uint8_t vendor_class = 0x3e;
inline constexpr std::uint32_t oui = 0x001405;

inline constexpr std::uint16_t echo = 0xff10;
inline constexpr std::uint16_t table = 0xff11;
/// Its modifier is the size of a Send from the same queue pair and class. The first byte of the reply is 1 once that
/// has arrived with the right bytes.
inline constexpr std::uint16_t receipt = 0xff12;

inline std::vector<std::byte> pattern(std::size_t size) {
  std::vector<std::byte> made(size);
  for (std::size_t at = 0; at < size; ++at) made[at] = static_cast<std::byte>((at * 7) + (at / 251) + size);
  return made;
}

/// Does what an `ask` command line lists, and returns the exit code.
template <class Exchange>
int run_all(const std::vector<std::string>& words, Exchange exchange_once) {
  int code = 0;
  for (std::size_t index = 7; index < words.size(); ++index) {
    for (const char kind : words.at(6)) {
      const auto start = std::chrono::steady_clock::now();
      const bool matches = exchange_once(kind, std::stoul(words[index]));
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      std::cout << (matches ? "ok " : "FAILED ") << kind << ' ' << words[index] << ' ' << taken.count() << '\n'
                << std::flush;
      if (!matches) code = 1;
    }
  }
  return code;
}

}  // namespace exchange
