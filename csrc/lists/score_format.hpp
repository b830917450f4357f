// Formats doubles with the fewest digits that parse back to the same value.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "lists/hash.hpp"

namespace pylsaspk::lists {

// `write_score` writes at most this many bytes, including scratch bytes after the result.
inline constexpr std::size_t kScoreBufferSize = 32;

// The decimal digits of up to kBatchSize scores. Each step runs over the whole batch: short loop
// bodies let the CPU overlap their latencies, and the compiler vectorizes the last steps.
class ScoreDigits {
 public:
  // `scores` must outlive the calls of `write_score`.
  void compute_digits(const double* scores, std::size_t count) {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint32_t kEightDigits = 100'000'000;
    constexpr std::uint64_t kAsciiZeros = 0x3030303030303030;
    scores_ = scores;
    std::uint64_t significands[kBatchSize] = {};
    std::uint32_t octets[2 * kBatchSize];
    std::uint16_t quads[4 * kBatchSize], pairs[8 * kBatchSize];
    for (std::size_t k = 0; k < count; ++k) {
      point_indices_[k] = kDigitCount - round_to_decimal(scores[k], significands[k]);
    }
    for (std::size_t k = 0; k < kBatchSize; ++k) {
      const auto upper = static_cast<std::uint32_t>(significands[k] / kEightDigits);
      digits_[k][0] = std::uint64_t{upper / kEightDigits} << 56 | kAsciiZeros;
      octets[2 * k] = upper % kEightDigits;
      octets[2 * k + 1] = significands[k] % kEightDigits;
    }
    split_in_halves<10'000>(octets, quads);
    split_in_halves<100>(quads, pairs);
    for (std::uint16_t& pair : pairs) pair = pair / 10 | pair % 10 << 8;
    for (std::size_t k = 0; k < count; ++k) {
      std::uint64_t middle, low;
      std::memcpy(&middle, pairs + 8 * k, 8);
      std::memcpy(&low, pairs + 8 * k + 4, 8);
      digits_[k][1] = middle | kAsciiZeros;
      digits_[k][2] = low | kAsciiZeros;
      end_indices_[k] =
          kDigitCount - (low ? std::countl_zero(low) : 64 + std::countl_zero(middle)) / 8;
    }
  }

  // Writes what std::to_chars writes for score `k`, and returns the end. NaN is "NaN", and an
  // integer gets ".0" so that no reader takes it for an id or a label.
  char* write_score(std::size_t k, char* output) const {
    const int point_index = point_indices_[k];
    if (point_index == kDigitCount) [[unlikely]]
      return format_with_library(scores_[k], output);
    const auto* digits = reinterpret_cast<const char*>(digits_[k]);
    const int first_index = std::min(8 - (digits[7] != '0'), point_index - 1);
    const int decimal_count = std::max(end_indices_[k] - point_index, 1);
    const bool is_negative = std::signbit(scores_[k]);
    *output = '-';
    output += is_negative;
    std::memcpy(output, digits + first_index, 8);
    output += point_index - first_index;
    *output++ = '.';
    std::memcpy(output, digits + point_index, kDigitCount);
    return output + decimal_count;
  }

 private:
  // A significand has 16 or 17 digits, which are padded with leading zeros to this many.
  static constexpr int kDigitCount = 24;

  static constexpr auto kPowersOfFive = [] {
    std::array<std::uint64_t, 20> powers{1};
    for (std::size_t k = 1; k < powers.size(); ++k) powers[k] = 5 * powers[k - 1];
    return powers;
  }();

  // Sets `significand` and returns its number of decimal places, if the magnitude of `score` is in
  // [10^-3, 10^5), as nearly all are. Otherwise returns 0.
  //
  // The score is scaled by the power of ten that puts its unit in the last place (ulp) in [1, 10);
  // in this range that is exact in fixed point. Numbers within half an ulp parse back to the value.
  // At most one is a multiple of ten, which is then the shortest; otherwise the nearest integer is.
  static int round_to_decimal(double score, std::uint64_t& significand) {
    constexpr int kFractionBits = 60;
    constexpr std::uint64_t kImplicitBit = 1ull << 52, kOne = 1ull << kFractionBits;
    const auto bits = std::bit_cast<std::uint64_t>(score);
    const std::uint64_t mantissa = bits & (kImplicitBit - 1);
    // The rounding interval of a power of two is asymmetric.
    if (!(std::abs(score) >= 1e-3 && std::abs(score) < 1e5 && mantissa)) [[unlikely]]
      return 0;
    const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1075;  // The ulp is 2^exponent.
    const int decimal_count = -(exponent * 1233 >> 12);                // 1233 / 2^12 is log10(2).
    const std::uint64_t ulp = kPowersOfFive[decimal_count]
                              << (kFractionBits + exponent + decimal_count);
    const auto scaled = static_cast<unsigned __int128>(mantissa | kImplicitBit) * ulp;
    const auto integer = static_cast<std::uint64_t>(scaled >> kFractionBits);
    const std::uint64_t fraction = static_cast<std::uint64_t>(scaled) & (kOne - 1);

    const std::uint64_t last_digit = integer % 10, remainder = last_digit * kOne + fraction;
    const std::uint64_t nearest = integer + (fraction + (integer & 1) > kOne / 2);  // Ties to even.
    const bool rounds_down = remainder < ulp / 2, rounds_up = 10 * kOne - remainder < ulp / 2;
    const std::uint64_t multiple_of_ten = integer - last_digit + 10 * rounds_up;
    // A mask, because a branch here would be unpredictable.
    const std::uint64_t use_multiple = -static_cast<std::uint64_t>(rounds_down | rounds_up);
    significand = (multiple_of_ten & use_multiple) | (nearest & ~use_multiple);
    return decimal_count;
  }

  // Writes the quotient and then the remainder of each number.
  template <int kDivisor, class Number, std::size_t kCount>
  static void split_in_halves(const Number (&numbers)[kCount],
                              std::uint16_t (&halves)[2 * kCount]) {
    for (std::size_t k = 0; k < kCount; ++k) {
      halves[2 * k] = numbers[k] / kDivisor;
      halves[2 * k + 1] = numbers[k] % kDivisor;
    }
  }

  static char* format_with_library(double score, char* output) {
    if (std::isnan(score)) return std::copy_n("NaN", 3, output);
    char* end = std::to_chars(output, output + kScoreBufferSize, score).ptr;
    const bool is_integer = std::none_of(output, end, [](char c) { return c == '.' || c > '9'; });
    return is_integer ? std::copy_n(".0", 2, end) : end;
  }

  const double* scores_ = nullptr;
  std::uint64_t digits_[kBatchSize][5] = {};  // ASCII, with padding for fixed-size copies.
  // The decimal point precedes the first index, and the trailing zeros start at the second.
  int point_indices_[kBatchSize], end_indices_[kBatchSize];
};

}  // namespace pylsaspk::lists
