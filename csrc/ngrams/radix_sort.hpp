// A stable least-significant-digit radix sort.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>

namespace pylsaspk::ngrams {

// Sorts `items` by get_key(item) < 2^key_bits. `scratch` has the size of `items`.
template <class Item, class GetKey>
void radix_sort(std::span<Item> items, std::span<Item> scratch, int key_bits, GetKey get_key) {
  constexpr int kDigitBits = 8;
  std::span input = items, output = scratch;
  for (int shift = 0; shift < key_bits; shift += kDigitBits, std::swap(input, output)) {
    std::array<std::uint32_t, 1 << kDigitBits> starts{};
    const auto get_digit = [&](const Item& item) { return get_key(item) >> shift & 0xff; };
    for (const Item& item : input) ++starts[get_digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::uint32_t{0});
    for (const Item& item : input) output[starts[get_digit(item)]++] = item;
  }
  if (input.data() != items.data()) std::copy(input.begin(), input.end(), items.begin());
}

}  // namespace pylsaspk::ngrams
