// N-grams as 64-bit keys that need no vocabulary: a hash, with the order in its low bits.
#pragma once

#include <map>

#include "ngrams/corpus.hpp"

namespace pylsaspk::ngrams {

using Key = std::uint64_t;

inline constexpr Key kOrderBits = kMaxOrder;
static_assert(std::has_single_bit(kOrderBits + 1));

// Returns, for each text, the key of every n-gram occurrence.
Rows<Key> list_keys(const Corpus& corpus, Orders orders);

// Maps the key of each n-gram in `corpus` to its words, joined by spaces.
std::map<Key, std::string> decode_keys(const Corpus& corpus, Orders orders);

// Writes each key's index in the sorted `vocabulary` to `indices`, or -1 if it is absent.
void locate(std::span<const Key> keys, std::span<const Key> vocabulary, std::int64_t* indices);

}  // namespace pylsaspk::ngrams
