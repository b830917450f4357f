// Word hashes and an open-addressing hash table of ids. Model files store keys derived from these
// hashes, so their values must never change.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

namespace pylsaspk::ngrams {

static_assert(std::endian::native == std::endian::little, "hashes assume little-endian loads");

using Id = std::uint32_t;
inline constexpr Id kNoId = UINT32_MAX;

// The SplitMix64 finalizer: a bijection with full avalanche.
inline std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// Distinct words of equal length up to this many bytes never collide.
inline constexpr std::size_t kShortWord = 8;

template <class Integer>
std::uint64_t load(const char* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline std::uint64_t hash_word(std::string_view word) {
  std::uint64_t hash = (word.size() + 1) * kGoldenRatio;
  for (; word.size() > kShortWord; word.remove_prefix(kShortWord)) {
    hash = mix(hash ^ load<std::uint64_t>(word.data()));
  }
  // Overlapping loads cover the remaining bytes without a loop.
  const char* tail = word.data();
  const std::size_t size = word.size();
  if (size >= 4) {
    hash ^= load<std::uint32_t>(tail) | load<std::uint32_t>(tail + size - 4) << 32;
  } else if (size > 0) {
    hash ^= load<std::uint8_t>(tail) | load<std::uint8_t>(tail + size / 2) << 8 |
            load<std::uint8_t>(tail + size - 1) << 16;
  }
  return mix(hash);
}

// Maps hashes to ids by linear probing.
class IdTable {
 public:
  explicit IdTable(std::size_t expected_size = 16) : slots_(std::bit_ceil(2 * expected_size + 2)) {}

  // Returns the id stored under `hash` for which matches(id) is true, or kNoId.
  template <class Matches>
  Id find(std::uint64_t hash, Matches matches) const {
    for (std::size_t index = hash;; ++index) {
      const Slot& slot = slots_[index & (slots_.size() - 1)];
      if (slot.id == kNoId || (slot.hash == hash && matches(slot.id))) return slot.id;
    }
  }

  void add(std::uint64_t hash, Id id) {
    if (2 * ++size_ > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
        if (slot.id != kNoId) insert_slot(slot);
      }
    }
    insert_slot({hash, id});
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Id id = kNoId;
  };

  void insert_slot(Slot slot) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t index = slot.hash & mask;
    while (slots_[index].id != kNoId) index = (index + 1) & mask;
    slots_[index] = slot;
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace pylsaspk::ngrams
