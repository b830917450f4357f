#include "lists/trial_table.hpp"

#include <algorithm>
#include <bit>

#include "lists/hash.hpp"

namespace pylsaspk::lists {

TrialTable::TrialTable(std::span<const std::int64_t> trials, std::span<std::uint32_t> slots)
    : trials_(trials),
      slots_(slots),
      row_mask_(static_cast<std::uint32_t>(std::bit_ceil(trials.size() + 1) - 1)) {}

inline TrialTable::Key TrialTable::hash_and_prefetch(std::int64_t trial) const {
  const std::uint64_t hash = mix_bits(mix_bits(trial, kFirstMultiplier), kSecondMultiplier);
  const auto slot =
      static_cast<std::size_t>((hash * static_cast<__uint128_t>(slots_.size())) >> 64);
  __builtin_prefetch(&slots_[slot]);
  return {slot, static_cast<std::uint32_t>(hash) & ~row_mask_};
}

// Returns the first slot from `slot` on that is empty or has `tag`.
inline std::size_t TrialTable::find_candidate(std::size_t slot, std::uint32_t tag) const {
  for (;; ++slot) {
    if (slot == slots_.size()) slot = 0;
    if (!slots_[slot] || (slots_[slot] & ~row_mask_) == tag) return slot;
  }
}

// Returns the slot that holds `trial`, or the empty slot where it would be inserted.
inline std::size_t TrialTable::find_slot(std::int64_t trial, Key key) const {
  for (std::size_t slot = key.slot;; ++slot) {
    slot = find_candidate(slot, key.tag);
    if (!slots_[slot] || trials_[get_row(slot)] == trial) return slot;
  }
}

std::vector<std::pair<std::int64_t, std::int64_t>> TrialTable::insert_trials() {
  std::vector<std::pair<std::int64_t, std::int64_t>> duplicates;
  for (std::size_t start = 0; start < trials_.size(); start += kBatchSize) {
    const std::size_t size = std::min(kBatchSize, trials_.size() - start);
    Key keys[kBatchSize];
    for (std::size_t k = 0; k < size; ++k) keys[k] = hash_and_prefetch(trials_[start + k]);
    for (std::size_t k = 0; k < size; ++k) {
      const std::size_t row = start + k, slot = find_slot(trials_[row], keys[k]);
      if (slots_[slot]) {
        duplicates.emplace_back(row, get_row(slot));
      } else {
        slots_[slot] = keys[k].tag | static_cast<std::uint32_t>(row + 1);
      }
    }
  }
  return duplicates;
}

void TrialTable::find_rows(std::span<const std::int64_t> queries, std::int64_t* rows) const {
  for (std::size_t start = 0; start < queries.size(); start += kBatchSize) {
    const std::size_t size = std::min(kBatchSize, queries.size() - start);
    Key keys[kBatchSize];
    for (std::size_t k = 0; k < size; ++k) keys[k] = hash_and_prefetch(queries[start + k]);
    for (std::size_t k = 0; k < size; ++k) {
      keys[k].slot = find_candidate(keys[k].slot, keys[k].tag);
      if (slots_[keys[k].slot]) __builtin_prefetch(&trials_[get_row(keys[k].slot)]);
    }
    for (std::size_t k = 0; k < size; ++k) {
      rows[start + k] = get_row(find_slot(queries[start + k], keys[k]));
    }
  }
}

}  // namespace pylsaspk::lists
