#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <cstring>
#include <new>
#include <span>
#include <utility>

#include <madbind/detail/config.hpp>

namespace madbind::detail {

/// Bytes that need no allocation up to the size of one MAD. A whole MAD can always be read from data(): what lies
/// past size() is zero. A large buffer grows by moving pages rather than copying them, so it is never in memory twice.
class MADBIND_API buffer {
public:
  static constexpr std::size_t local_size = 256;

  buffer() noexcept : local_{} {}
  explicit buffer(std::span<const std::byte> bytes) { assign(bytes); }
  buffer(const buffer& other) : buffer{other.bytes()} {}
  buffer(buffer&& other) noexcept { take(other); }
  ~buffer() {
    if (heap_ != nullptr) release();
  }

  buffer& operator=(const buffer& other) {
    if (this != &other) assign(other.bytes());
    return *this;
  }
  buffer& operator=(buffer&& other) noexcept {
    if (this != &other) {
      if (heap_ != nullptr) release();
      take(other);
    }
    return *this;
  }

  [[nodiscard]] std::byte* data() noexcept { return heap_ != nullptr ? heap_ : local_.data(); }
  [[nodiscard]] const std::byte* data() const noexcept { return heap_ != nullptr ? heap_ : local_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] std::span<std::byte> bytes() noexcept { return {data(), size_}; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {data(), size_}; }

  void assign(std::span<const std::byte> bytes) {
    if (!reserve(bytes.size())) throw std::bad_alloc{};
    if (!bytes.empty()) std::memmove(data(), bytes.data(), bytes.size());
    set_size(bytes.size());
  }

  /// New bytes are zero.
  void resize(std::size_t size) {
    if (!reserve(size)) throw std::bad_alloc{};
    if (size > size_) std::memset(data() + size_, 0, size - size_);
    set_size(size);
  }

  /// Grows to `size` for a caller who will write every new byte. False if there is no memory.
  [[nodiscard]] bool extend(std::size_t size) noexcept {
    if (size > capacity_ && !reserve(std::max(size, capacity_ + (capacity_ / 2))) && !reserve(size)) return false;
    size_ = std::max(size_, size);
    return true;
  }

private:
  bool reserve(std::size_t capacity) noexcept { return capacity <= capacity_ || (grow(capacity) && heap_ != nullptr); }
  bool grow(std::size_t capacity) noexcept;
  void release() noexcept;

  void set_size(std::size_t size) noexcept {
    if (size < local_size) std::memset(data() + size, 0, local_size - size);
    size_ = size;
  }

  void take(buffer& other) noexcept {
    heap_ = std::exchange(other.heap_, nullptr);
    size_ = other.size_;
    capacity_ = std::exchange(other.capacity_, local_size);
    if (heap_ == nullptr) {
      local_ = other.local_;
    } else {
      other.set_size(0);
    }
  }

  std::byte* heap_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = local_size;
  alignas(8) std::array<std::byte, local_size> local_;
};

}  // namespace madbind::detail
