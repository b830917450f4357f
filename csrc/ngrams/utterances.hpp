// Counts n-grams by kind, so that a method can ignore the kinds that a transcription style omits.
#pragma once

#include "ngrams/keys.hpp"

namespace pylsaspk::ngrams {

// Stored in the low bits of a key, except that a continuous n-gram hashed by words stores its
// order. An n-gram with disfluent words has the highest kind among them. Fluent n-grams skip such
// words.
enum class Kind : std::uint8_t {
  kBoundary,    // Contains <s> or </s>.
  kContinuous,  // May cross utterance boundaries.
  kRepeat,      // The first copy of an immediate repetition.
  kBackchannel,
  kHesitation,
};

struct UtteranceOptions {
  Orders orders;  // kBoundary n-grams are counted only with `orders.boundaries`.
  // Hash only the letters of an n-gram, ignoring spaces, apostrophes and hyphens.
  bool hashes_letters;
  // If `hesitations` is empty, repetitions are not marked either.
  std::vector<std::string> hesitations;
  std::vector<std::string> backchannels;
};

// The distinct n-grams of each text, in unspecified order.
struct UtteranceCounts {
  Rows<Key> keys;
  std::vector<std::int32_t> counts;
  // For each n-gram, the hash of a long utterance in which it starts, or 0.
  std::vector<std::uint32_t> utterance_hashes;
  Rows<std::uint32_t> long_utterances;  // Distinct hashes, in ascending order.
};

// `corpus` must have one line per utterance and no boundary tokens.
UtteranceCounts count_utterances(const Corpus& corpus, const UtteranceOptions& options);

// Maps the key of each n-gram in `corpus` to its words, joined by spaces.
std::map<Key, std::string> decode_utterance_keys(const Corpus& corpus,
                                                 const UtteranceOptions& options);

}  // namespace pylsaspk::ngrams
