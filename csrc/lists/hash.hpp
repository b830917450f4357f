// Hash primitives for the id and trial tables. Hashes are never written to files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pylsaspk::lists {

// Returns the XOR of the two halves of the 128-bit product of `bits` and `multiplier`.
inline std::uint64_t mix_bits(std::uint64_t bits, std::uint64_t multiplier) {
  const auto product = static_cast<unsigned __int128>(bits) * multiplier;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

// The fractional bits of the golden ratio and of the square root of 3.
inline constexpr std::uint64_t kFirstMultiplier = 0x9e3779b97f4a7c15;
inline constexpr std::uint64_t kSecondMultiplier = 0xbb67ae8584caa73b;

// Keys are processed in batches of this size: all slots are prefetched before any is read.
inline constexpr std::size_t kBatchSize = 64;

}  // namespace pylsaspk::lists
