// Maps ids to consecutive integer codes, in order of first appearance.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "lists/hash.hpp"

namespace pylsaspk::lists {

// An open-addressing hash table that stores a 96-bit hash in place of each id. The probability of
// any collision among 10^9 ids is about 10^-11.
class IdEncoder {
 public:
  // Writes the code of `get_id(k)` to `codes[k]` for each k < `count`. Returns the new ids.
  template <class GetId>
  std::vector<std::string_view> encode(GetId get_id, std::size_t count, std::int32_t* codes) {
    std::vector<std::string_view> new_ids;
    std::size_t last_code = 0;
    for (std::size_t start = 0; start < count; start += kBatchSize) {
      const std::size_t end = std::min(start + kBatchSize, count);
      const Slot *const slots = slots_.data(), *const keys = keys_by_code_.data();
      const std::size_t index_mask = slots_.size() - 1;
      Slot pending[kBatchSize];  // Here `code` holds the offset from `start`.
      std::size_t pending_count = 0;
      for (std::size_t k = start; k < end; ++k) {
        const Slot key = hash_id(get_id(k));
        // A sorted list repeats an id, or repeats the order in which the ids first appeared.
        if (key.has_key_of(keys[last_code])) {
          codes[k] = static_cast<std::int32_t>(last_code);
        } else if (key.has_key_of(keys[last_code + 1])) {
          codes[k] = static_cast<std::int32_t>(++last_code);
        } else {
          __builtin_prefetch(slots + (key.hash & index_mask));
          pending[pending_count++] = {key.hash, key.tag, static_cast<std::int32_t>(k - start)};
        }
      }
      for (const Slot& key : std::span(pending, pending_count)) {
        std::int32_t code = find_slot(key).code;
        if (code == kEmpty) {
          code = insert_key(key);
          new_ids.push_back(get_id(start + key.code));
        }
        codes[start + key.code] = code;
      }
      last_code = codes[end - 1];
    }
    return new_ids;
  }

 private:
  static constexpr std::int32_t kEmpty = -1;

  struct Slot {
    std::uint64_t hash;
    std::uint32_t tag;  // A second, independent hash.
    std::int32_t code;

    bool has_key_of(const Slot& other) const { return hash == other.hash && tag == other.tag; }
  };

  static constexpr Slot kEmptySlot{0, 0, kEmpty};

  template <class Integer>
  static std::uint64_t load_bits(const char* bytes) {
    Integer value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  static Slot hash_id(std::string_view id) {
    const char* bytes = id.data();
    const std::size_t size = id.size();
    std::uint64_t hash = (size + 1) * kSecondMultiplier, tag = (size + 1) * kFirstMultiplier;
    // Each product takes 16 bytes. Both multipliers are invalid UTF-8, so XOR never gives zero.
    const auto add_words = [&](std::uint64_t first, std::uint64_t second) {
      hash = mix_bits(hash ^ first, second ^ kFirstMultiplier);
      tag = mix_bits(tag ^ second, first ^ kSecondMultiplier);
    };
    const auto load_word = [bytes](std::size_t k) { return load_bits<std::uint64_t>(bytes + k); };
    // The loads overlap, so the last bytes need no loop.
    if (size >= 8) {
      std::size_t k = 0;
      for (; k + 16 < size; k += 16) add_words(load_word(k), load_word(k + 8));
      add_words(load_word(std::min(k, size - 8)), load_word(size - 8));
    } else if (size >= 4) {
      add_words(load_bits<std::uint32_t>(bytes), load_bits<std::uint32_t>(bytes + size - 4));
    } else if (size > 0) {
      add_words(load_bits<std::uint8_t>(bytes) | load_bits<std::uint8_t>(bytes + size / 2) << 8,
                load_bits<std::uint8_t>(bytes + size - 1));
    }
    return {mix_bits(hash, kSecondMultiplier), static_cast<std::uint32_t>(tag), kEmpty};
  }

  // Returns the slot that holds the key, or the empty slot where it would be inserted.
  Slot& find_slot(const Slot& key) {
    for (std::uint64_t index = key.hash;; ++index) {
      Slot& slot = slots_[index & (slots_.size() - 1)];
      if (slot.has_key_of(key) || slot.code == kEmpty) return slot;
    }
  }

  std::int32_t insert_key(Slot key);

  std::vector<Slot> slots_{1024, kEmptySlot};      // The size is a power of two.
  std::vector<Slot> keys_by_code_{2, kEmptySlot};  // Two empty slots follow the last key.
  std::int32_t id_count_ = 0;
};

}  // namespace pylsaspk::lists
