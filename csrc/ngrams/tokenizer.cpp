#include "ngrams/tokenizer.hpp"

namespace pylsaspk::ngrams {
namespace {

constexpr std::uint32_t kCodePoints = 0x110000;

struct Character {
  CharacterClass character_class;
  int bytes;
};

bool is_word_character(CharacterClass character_class) {
  return character_class >= CharacterClass::kLetter;
}

constexpr std::size_t kStride = sizeof(std::uint64_t);

// Returns the end of a run of a to z. Tests 8 bytes at a time, because a branch per byte would be
// mispredicted once per word.
const char* skip_ascii_letters(const char* cursor) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  constexpr std::uint64_t kTopBits = 0x80 * kEachByte;
  for (;; cursor += kStride) {
    const std::uint64_t bytes = load<std::uint64_t>(cursor), low_bits = bytes & ~kTopBits;
    const std::uint64_t from_a = low_bits + (0x80 - 'a') * kEachByte;
    const std::uint64_t past_z = low_bits + (0x7f - 'z') * kEachByte;
    if (const std::uint64_t non_letters = (bytes | ~from_a | past_z) & kTopBits) {
      return cursor + std::countr_zero(non_letters) / 8;
    }
  }
}

class Tokenizer {
 public:
  Tokenizer(CharacterClassifier& classifier, TokenOptions options)
      : classifier_(classifier), options_(options) {}

  void add(const std::string& transcript) {
    // NUL is a separator and never a UTF-8 continuation byte, so every scan stops at the padding.
    const char* cursor = padded_.assign(transcript).append(kStride, '\0').data();
    const char* const end = cursor + transcript.size();
    while (cursor < end) {
      const Character next = read_character(cursor);
      if (is_word_character(next.character_class)) {
        cursor = add_word(cursor);
        cursor += *cursor == ' ';
      } else if (*cursor == '[' || (*cursor == '<' && cursor[1] != ' ')) {
        cursor = skip_annotation(cursor, end);
      } else {
        if (ends_line(cursor, next.character_class)) end_line();
        cursor += next.bytes;
      }
    }
    end_text();
  }

  void add(const std::vector<std::string>& tokens) {
    for (const std::string& token : tokens) add_token(token);
    end_text();
  }

  Corpus finish() { return std::move(corpus_); }

 private:
  Character read_character(const char* cursor) const {
    const auto first_byte = static_cast<unsigned char>(*cursor);
    if (first_byte < 0x80) [[likely]] {
      return {classifier_.get_ascii_class(first_byte), 1};
    }
    return decode(cursor);
  }

  [[gnu::noinline]] Character decode(const char* cursor) const {
    const auto first_byte = static_cast<unsigned char>(*cursor);
    const int length = std::countl_one(first_byte);
    std::uint32_t code_point = first_byte & (0x7f >> length);
    int bytes = 1;
    for (; bytes < length && (cursor[bytes] & 0xc0) == 0x80; ++bytes) {
      code_point = code_point << 6 | (cursor[bytes] & 0x3f);
    }
    return {classifier_.get_class(code_point), bytes};
  }

  bool ends_line(const char* cursor, CharacterClass character_class) const {
    if (character_class != CharacterClass::kSentenceEnd)
      return character_class == CharacterClass::kLineEnd && options_.line_breaks;
    // A period inside a token, as in 3.5, does not end a sentence.
    return options_.sentences && (*cursor != '.' || read_character(cursor + 1).character_class !=
                                                        CharacterClass::kLetter);
  }

  // Returns the end of the annotation at `opener`, such as [laughter]. If the line has no closing
  // bracket, skips only the opening one.
  const char* skip_annotation(const char* opener, const char* end) const {
    const char closer = *opener == '[' ? ']' : '>';
    // `<3` is an emoticon or a comparison, whereas `<00:01.5>` is a timestamp.
    const bool stops_at_space =
        options_.keeps_heart_emoticons && closer == '>' && opener[1] >= '0' && opener[1] <= '9';
    for (const char* cursor = opener + 1;
         cursor < end && *cursor != *opener && !(stops_at_space && *cursor == ' ');) {
      if (*cursor == closer) return cursor + 1;
      const Character next = read_character(cursor);
      if (next.character_class == CharacterClass::kLineEnd) break;
      cursor += next.bytes;
    }
    return opener + 1;
  }

  bool is_single_character_word(CharacterClass character_class) const {
    return character_class == CharacterClass::kUnspaced && options_.units != Units::kWords;
  }

  // Returns the end of the character at `cursor`, including its combining marks.
  const char* find_character_end(const char* cursor) const {
    Character next = read_character(cursor);
    do {
      cursor += next.bytes;
      next = read_character(cursor);
    } while (next.character_class == CharacterClass::kCombiningMark);
    return cursor;
  }

  const char* find_word_end(const char* cursor) const {
    const auto continues_word = [&](CharacterClass character_class) {
      return is_word_character(character_class) && !is_single_character_word(character_class);
    };
    for (;;) {
      cursor = skip_ascii_letters(cursor);
      const Character next = read_character(cursor);
      const CharacterClass character_class =
          next.character_class == CharacterClass::kJoiner
              ? read_character(cursor + next.bytes).character_class
              : next.character_class;
      if (!continues_word(character_class)) return cursor;
      cursor += next.bytes;
    }
  }

  // Adds the tokens of the word that starts at `cursor`, and returns its end.
  const char* add_word(const char* cursor) {
    const bool is_single_character =
        is_single_character_word(read_character(cursor).character_class);
    const char* const end =
        is_single_character ? find_character_end(cursor) : find_word_end(cursor);
    if (options_.units != Units::kCharacters) {
      add_token({cursor, end});
      return end;
    }
    if ((in_line_ || options_.line_gaps) && needs_gap_ && !is_single_character) add_token(kGap);
    needs_gap_ = !is_single_character;
    while (cursor < end) {
      const char* const start = std::exchange(cursor, find_character_end(cursor));
      add_token({start, cursor});
    }
    return end;
  }

  void add_token(std::string_view token) {
    if (!std::exchange(in_line_, true) && options_.boundaries) push(kStartToken);
    push(token);
  }

  void push(std::string_view word) { corpus_.texts.values.push_back(corpus_.lexicon.intern(word)); }

  void end_line() {
    if (!std::exchange(in_line_, false)) return;
    if (options_.boundaries) push(kEndToken);
    corpus_.texts.values.push_back(kBreak);
  }

  void end_text() {
    end_line();
    needs_gap_ = false;
    corpus_.texts.end_row();
  }

  CharacterClassifier& classifier_;
  const TokenOptions options_;
  Corpus corpus_;
  std::string padded_;
  bool in_line_ = false;
  bool needs_gap_ = false;
};

}  // namespace

CharacterClassifier::CharacterClassifier(std::function<CharacterClass(std::uint32_t)> classify)
    : classify_(std::move(classify)), classes_(kCodePoints) {
  ascii_classes_[0] = CharacterClass::kSeparator;
  for (std::uint32_t byte = 1; byte < std::size(ascii_classes_); ++byte)
    ascii_classes_[byte] = classify_(byte);
}

CharacterClass CharacterClassifier::get_class(std::uint32_t code_point) {
  if (code_point >= kCodePoints) return CharacterClass::kSeparator;
  // Threads that race here store the same value.
  CharacterClass character_class = classes_[code_point].load(std::memory_order_relaxed);
  if (character_class == CharacterClass::kUnknown) {
    character_class = classify_(code_point);
    classes_[code_point].store(character_class, std::memory_order_relaxed);
  }
  return character_class;
}

Corpus tokenize(const std::vector<Text>& texts, CharacterClassifier& classifier,
                TokenOptions options) {
  Tokenizer tokenizer(classifier, options);
  for (const Text& text : texts)
    std::visit([&](const auto& content) { tokenizer.add(content); }, text);
  return tokenizer.finish();
}

}  // namespace pylsaspk::ngrams
