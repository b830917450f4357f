// Splits normalized, case-folded UTF-8 text into tokens.
#pragma once

#include <atomic>
#include <functional>
#include <variant>

#include "ngrams/corpus.hpp"

namespace pylsaspk::ngrams {

// The classes from kLetter on are word characters.
enum class CharacterClass : std::uint8_t {
  kUnknown,
  kSeparator,
  kLineEnd,
  kSentenceEnd,
  kJoiner,  // Part of a word only between two word characters, like an apostrophe.
  kLetter,
  kUnspaced,  // A letter of a script that is written without spaces.
  kCombiningMark,
};

// Calls `classify` once per code point and caches the result, so no Unicode table is compiled in.
class CharacterClassifier {
 public:
  explicit CharacterClassifier(std::function<CharacterClass(std::uint32_t)> classify);

  CharacterClass get_ascii_class(unsigned char byte) const { return ascii_classes_[byte]; }
  CharacterClass get_class(std::uint32_t code_point);

 private:
  std::function<CharacterClass(std::uint32_t)> classify_;
  CharacterClass ascii_classes_[128];
  std::vector<std::atomic<CharacterClass>> classes_;
};

enum class Units { kWords, kCharacters, kAuto };

struct TokenOptions {
  Units units;
  bool boundaries;
  bool line_breaks;
  bool sentences;  // Sentence-final punctuation ends a line.
  bool line_gaps;  // With character units, kGap also separates words across a line break.
  bool keeps_heart_emoticons;  // An annotation that starts with `<` and a digit has no space.
};

// A transcript, or the tokens of one utterance, which are used unchanged.
using Text = std::variant<std::string, std::vector<std::string>>;

Corpus tokenize(const std::vector<Text>& texts, CharacterClassifier& classifier,
                TokenOptions options);

}  // namespace pylsaspk::ngrams
