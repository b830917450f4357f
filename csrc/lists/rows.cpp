#include "lists/rows.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace pylsaspk::lists {
namespace {

// One SSE2 or NEON register. The lanes are signed, so non-ASCII bytes are negative.
using ByteVector = signed char __attribute__((vector_size(16)));
constexpr std::size_t kWindowSize = 64;
static_assert(std::endian::native == std::endian::little);

// Returns the first byte from `cursor` on that matches `predicate`, which must match a line feed.
template <class Predicate>
char* find_byte(char* cursor, Predicate predicate) {
  for (;; cursor += sizeof(ByteVector)) {
    ByteVector bytes;
    std::memcpy(&bytes, cursor, sizeof bytes);
    const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(predicate(bytes));
    if (low) return cursor + std::countr_zero(low) / 8;
    if (high) return cursor + 8 + std::countr_zero(high) / 8;
  }
}

// Returns one bit for each lane of a comparison's result.
template <class Mask>
std::uint64_t pack_bits(Mask mask) {
#ifdef __SSE2__
  return _mm_movemask_epi8(std::bit_cast<__m128i>(mask));
#else
  // The product gathers the top bit of each byte in its last byte.
  const auto gather_bits = [](std::uint64_t bytes) {
    return (bytes & 0x8080808080808080) * 0x0002040810204081 >> 56;
  };
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(mask);
  return gather_bits(low) | gather_bits(high) << 8;
#endif
}

// Iterates over the bytes that match a predicate, which must match a line feed. It tests a window
// of bytes at once, so that finding one match does not wait for the previous one.
template <class Predicate>
class ByteScanner {
 public:
  ByteScanner(char* cursor, Predicate predicate) : predicate_(predicate) { seek(cursor); }

  void seek(char* cursor) {
    window_ = cursor;
    matches_ = 0;
    for (std::size_t k = 0; k < kWindowSize; k += sizeof(ByteVector)) {
      ByteVector bytes;
      std::memcpy(&bytes, cursor + k, sizeof bytes);
      matches_ |= pack_bits(predicate_(bytes)) << k;
    }
  }

  char* find_next() {
    while (!matches_) seek(window_ + kWindowSize);
    return window_ + std::countr_zero(std::exchange(matches_, matches_ & (matches_ - 1)));
  }

 private:
  Predicate predicate_;
  char* window_;
  std::uint64_t matches_;
};

// Returns the byte length of the whitespace character at `cursor`, or 0. Line feeds are excluded;
// no-break, typographic and ideographic spaces are included.
int get_whitespace_size(const char* cursor) {
  const auto byte = [cursor](int k) { return static_cast<unsigned char>(cursor[k]); };
  if (byte(0) < 0x80) {
    return byte(0) == ' ' || (byte(0) >= '\t' && byte(0) <= '\r' && byte(0) != '\n');
  }
  if (byte(0) == 0xc2) return byte(1) == 0xa0 ? 2 : 0;
  const int code = byte(0) << 16 | byte(1) << 8 | byte(2);
  return (code >= 0xe28080 && code <= 0xe2808a) || code == 0xe280af || code == 0xe38080 ? 3 : 0;
}

void trim_whitespace(char*& start, char*& end) {
  while (start < end && get_whitespace_size(start)) start += get_whitespace_size(start);
  while (start < end) {
    char* last = end - 1;
    while (last > start && (*last & 0xc0) == 0x80) --last;
    if (!get_whitespace_size(last)) break;
    end = last;
  }
}

bool is_escaped_formula(std::string_view cell) {
  if (!cell.starts_with('\'')) return false;
  const std::size_t first = cell.find_first_not_of('\'');
  return first != cell.npos && std::string_view("=+-@").find(cell[first]) != cell.npos;
}

}  // namespace

inline void Rows::append_cell(const char* start, const char* end) {
  Span& span = cells_.emplace_back();
  span.start = static_cast<std::uint32_t>(start - text_.data());
  span.size = static_cast<std::uint32_t>(end - start);
}

Rows::Rows(std::string_view text, char separator, bool multiline)
    : separator_(separator), multiline_(multiline) {
  if (text.size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("text must be smaller than 2 GiB");
  }
  // Padding with line feeds terminates every search and keeps vector loads in bounds.
  text_.reserve(text.size() + 2 * kWindowSize);
  text_.append(text).append(2 * kWindowSize, '\n');
  cells_.reserve(text.size() / 8);
  row_offsets_.reserve(text.size() / 16);
  line_indices_.reserve(text.size() / 16);
  // Matches whitespace, control characters, both quotes, non-ASCII bytes and the separator.
  const auto is_special = [mark = static_cast<signed char>(separator)](ByteVector bytes) {
    return (bytes <= '\'') | (bytes == mark);
  };
  char* cursor = text_.data();
  ByteScanner scanner(cursor, is_special);
  for (const char* text_end = cursor + text.size(); cursor < text_end; ++cursor, ++line_index_) {
    const std::uint32_t first_line_index = line_index_;
    for (;;) {
      // Most cells have no special byte before their end, and need no trimming or unquoting.
      char* end = scanner.find_next();
      if (end > cursor && (*end == separator || *end == '\n')) [[likely]] {
        append_cell(cursor, end);
        cursor = end;
      } else {
        cursor = parse_cell(cursor);
        scanner.seek(cursor + (*cursor == separator || *cursor == '\n'));
      }
      if (*cursor == '\n') break;
      if (*cursor == separator) ++cursor;
    }
    while (cells_.size() > row_offsets_.back() && !cells_.back().size) cells_.pop_back();
    if (cells_.size() > row_offsets_.back()) {
      row_offsets_.push_back(static_cast<std::uint32_t>(cells_.size()));
      line_indices_.push_back(first_line_index);
    }
  }
}

inline char* Rows::skip_whitespace(char* cursor) const {
  while ((*cursor != separator_ || *cursor == ' ') && get_whitespace_size(cursor)) {
    cursor += get_whitespace_size(cursor);
  }
  return cursor;
}

inline char* Rows::find_unquoted_end(char* cursor) const {
  if (separator_ != ' ') {
    return find_byte(cursor, [mark = static_cast<signed char>(separator_)](ByteVector bytes) {
      return (bytes == mark) | (bytes == '\n');
    });
  }
  for (;; ++cursor) {
    cursor = find_byte(cursor, [](ByteVector bytes) { return bytes <= ' '; });
    if (*cursor == '\n' || get_whitespace_size(cursor)) return cursor;
  }
}

// Returns null if the opening quote is literal text.
char* Rows::find_closing_quote(char* opening_quote) const {
  bool has_line_feed = false, has_tab = false;
  char* cursor = opening_quote + 1;
  for (; *cursor != '"' || cursor[1] == '"'; cursor += 1 + (*cursor == '"')) {
    has_line_feed |= *cursor == '\n';
    has_tab |= *cursor == '\t';
    if (has_line_feed && (!multiline_ || cursor == &text_.back())) return nullptr;
  }
  // TSV files are often written without quoting, so these are two literal quotes in two rows.
  if (separator_ == '\t' && has_line_feed && has_tab) return nullptr;
  const char* next = skip_whitespace(cursor + 1);
  const bool has_separator = separator_ == ' ' ? next > cursor + 1 : *next == separator_;
  return *next == '\n' || has_separator ? cursor : nullptr;
}

// Appends the cell that starts at `cursor`, and returns the position after it.
char* Rows::parse_cell(char* cursor) {
  char* start = skip_whitespace(cursor);
  char* end = start;
  if (char* closing_quote = *start == '"' ? find_closing_quote(start) : nullptr) {
    for (const char* source = start + 1; source < closing_quote; source += 1 + (*source == '"')) {
      line_index_ += *source == '\n';
      *end++ = *source;
    }
    cursor = skip_whitespace(closing_quote + 1);
  } else {
    cursor = end = find_unquoted_end(start);
  }
  trim_whitespace(start, end);
  start += separator_ != ' ' && is_escaped_formula({start, end});
  append_cell(start, end);
  return cursor;
}

TextSummary scan_text(std::string_view text) {
  // With 8-bit accumulators the inner loop vectorizes at full width; 240 bytes cannot overflow.
  constexpr std::size_t kChunkSize = 240;
  std::size_t line_feed_count = 0;
  std::uint8_t needs_decoding = 0;
  for (std::size_t start = 0; start < text.size(); start += kChunkSize) {
    std::uint8_t chunk_count = 0;
    for (const signed char byte : text.substr(start, kChunkSize)) {
      chunk_count += byte == '\n';
      needs_decoding |= (byte <= 0) | (byte == '\r');
    }
    line_feed_count += chunk_count;
  }
  return {line_feed_count, !needs_decoding};
}

bool parse_number(std::string_view cell, double& number) {
#ifdef __cpp_lib_to_chars
  const auto [last, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (error == std::errc() && last == cell.data() + cell.size()) return true;
#endif
  // Handles a plus sign, a decimal comma and overflow. strtod expects the locale's decimal mark.
  std::string text(cell);
  std::replace_if(
      text.begin(), text.end(), [](char mark) { return mark == ',' || mark == '.'; },
      *std::localeconv()->decimal_point);
  char* end;
  number = std::strtod(text.c_str(), &end);
  return !text.empty() && !*end && text.find_first_of("xX") == text.npos;
}

}  // namespace pylsaspk::lists
