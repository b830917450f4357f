// Splits delimited text into rows of cells. All lists and tables use this parser.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pylsaspk::lists {

// Parsing removes a cell's quotes, its outer whitespace and the apostrophe that escapes a
// spreadsheet formula. Trailing empty cells and empty rows are dropped.
//
// A cell is quoted only if its closing quote ends the cell. Any other quote is literal text, so an
// unbalanced quote cannot consume the following rows.
class Rows {
 public:
  // `text` is UTF-8. The separator ' ' matches any run of whitespace. A quoted cell may contain a
  // line feed only if `multiline` is set.
  Rows(std::string_view text, char separator, bool multiline);

  std::size_t size() const { return line_indices_.size(); }
  std::size_t get_width(std::size_t row) const { return row_offsets_[row + 1] - row_offsets_[row]; }
  // Returns the zero-based index of the line on which `row` starts.
  std::uint32_t get_line_index(std::size_t row) const { return line_indices_[row]; }

  // Returns an empty cell if `column` is past the end of the row.
  std::string_view get_cell(std::size_t row, std::size_t column) const {
    if (column >= get_width(row)) return "";
    const Span span = cells_[row_offsets_[row] + column];
    return {text_.data() + span.start, span.size};
  }

 private:
  struct Span {
    std::uint32_t start, size;
  };

  char* skip_whitespace(char* cursor) const;
  char* find_unquoted_end(char* cursor) const;
  char* find_closing_quote(char* opening_quote) const;
  char* parse_cell(char* cursor);
  void append_cell(const char* start, const char* end);

  std::string text_;
  char separator_;
  bool multiline_;
  std::uint32_t line_index_ = 0;
  std::vector<Span> cells_;
  std::vector<std::uint32_t> row_offsets_{0}, line_indices_;
};

struct TextSummary {
  std::size_t line_feed_count;
  // True if the text is ASCII without NUL or carriage return, and so needs no decoding.
  bool is_normalized;
};

TextSummary scan_text(std::string_view text);

// Returns whether the whole of `cell` is a number, with a decimal point or a decimal comma.
bool parse_number(std::string_view cell, double& number);

}  // namespace pylsaspk::lists
