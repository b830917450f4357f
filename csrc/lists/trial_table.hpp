// A hash table that finds the row of a trial in a list, in arrays that the caller owns.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace pylsaspk::lists {

// An empty slot is 0. Otherwise its low bits hold the row index plus one, and its high bits hold a
// tag from the trial's hash, which avoids most comparisons with `trials`.
class TrialTable {
 public:
  // Requires trials.size() < slots.size() and trials.size() < 2^32.
  TrialTable(std::span<const std::int64_t> trials, std::span<std::uint32_t> slots);

  // Fills the zeroed slots. Returns (row, first row) for each duplicate trial.
  std::vector<std::pair<std::int64_t, std::int64_t>> insert_trials();

  // Writes the first row of each query to `rows`, or -1 if it is absent.
  void find_rows(std::span<const std::int64_t> queries, std::int64_t* rows) const;

 private:
  struct Key {
    std::size_t slot;
    std::uint32_t tag;
  };

  Key hash_and_prefetch(std::int64_t trial) const;
  std::size_t find_candidate(std::size_t slot, std::uint32_t tag) const;
  std::size_t find_slot(std::int64_t trial, Key key) const;
  std::int64_t get_row(std::size_t slot) const {
    return std::int64_t{slots_[slot] & row_mask_} - 1;
  }

  std::span<const std::int64_t> trials_;
  std::span<std::uint32_t> slots_;
  std::uint32_t row_mask_;
};

}  // namespace pylsaspk::lists
