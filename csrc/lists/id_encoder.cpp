#include "lists/id_encoder.hpp"

#include <limits>
#include <stdexcept>
#include <utility>

namespace pylsaspk::lists {
namespace {

// Every collision is a mispredicted branch, so tables below this size (1 MiB, which fits in the L2
// cache) have a maximum load factor of 1/8. Larger ones have 1/2.
constexpr std::size_t kMaxSparseSlotCount = 1 << 16;

}  // namespace

std::int32_t IdEncoder::insert_key(Slot key) {
  if (id_count_ == std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("a list may have at most 2^31 - 1 distinct ids");
  }
  key.code = id_count_++;
  find_slot(key) = keys_by_code_[key.code] = key;
  keys_by_code_.push_back(kEmptySlot);
  const std::size_t capacity = slots_.size() / (slots_.size() < kMaxSparseSlotCount ? 8 : 2);
  if (static_cast<std::size_t>(id_count_) > capacity) {
    for (const Slot& slot : std::exchange(slots_, {2 * slots_.size(), kEmptySlot})) {
      if (slot.code != kEmpty) find_slot(slot) = slot;
    }
  }
  return key.code;
}

}  // namespace pylsaspk::lists
