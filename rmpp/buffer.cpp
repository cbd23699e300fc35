// The storage of a message that is longer than one MAD.
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#include <madbind/detail/buffer.hpp>

namespace madbind::detail {
namespace {

// From here on it is a mapping of its own, since whether realloc copies depends on what the program has freed before.
constexpr std::size_t huge_page = std::size_t{2} << 20;
// A fault for each small page takes longer than the segments that fill it. Below this, a huge one would be wasteful.
constexpr std::size_t worth_huge_pages = 5 * huge_page;

}  // namespace

bool buffer::grow(std::size_t capacity) noexcept {
  void* grown = nullptr;
  if (capacity < huge_page) {
    grown = std::realloc(heap_, capacity);
    if (grown == nullptr) return false;
    if (heap_ == nullptr) std::memcpy(grown, local_.data(), size_);
  } else {
    if (capacity > SIZE_MAX - huge_page) return false;
    capacity = (capacity + huge_page - 1) / huge_page * huge_page;
    const bool mapped = capacity_ >= huge_page;
    grown = mapped ? ::mremap(heap_, capacity_, capacity, MREMAP_MAYMOVE)
                   : ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown == MAP_FAILED) return false;
    if (capacity >= worth_huge_pages) ::madvise(grown, capacity, MADV_HUGEPAGE);
    if (!mapped) {
      std::memcpy(grown, data(), size_);
      std::free(heap_);
    }
  }
  heap_ = static_cast<std::byte*>(grown);
  capacity_ = capacity;
  return true;
}

void buffer::release() noexcept {
  if (capacity_ < huge_page) return std::free(heap_);
  ::munmap(heap_, capacity_);
}

}  // namespace madbind::detail
