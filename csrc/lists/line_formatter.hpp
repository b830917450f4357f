// Formats the lines of an output table from id codes and scores.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pylsaspk::lists {

// The formatted cells of an id column, indexed by code and stored contiguously.
class CellTable {
 public:
  // Cells are copied in units of this many bytes, so the storage is padded by as many.
  static constexpr std::size_t kCopySize = 32;

  void append(std::string_view cell) {
    bytes_.insert(offsets_.back(), cell);
    offsets_.push_back(offsets_.back() + cell.size());
  }
  std::size_t size() const { return offsets_.size() - 1; }
  std::string_view operator[](std::size_t code) const {
    return {bytes_.data() + offsets_[code], offsets_[code + 1] - offsets_[code]};
  }

 private:
  std::string bytes_ = std::string(kCopySize, '\0');
  std::vector<std::size_t> offsets_{0};
};

struct IdColumn {
  const CellTable& cells;
  const std::int32_t* codes;
};

struct TextBuffer {
  std::unique_ptr<char[]> bytes;
  std::size_t size;
};

// Returns `line_count` lines, each with a cell of every id column and then of every number column.
// There must be a column. Throws std::out_of_range for a code that has no cell.
TextBuffer format_lines(std::span<const IdColumn> id_columns,
                        std::span<const double* const> number_columns, std::size_t line_count,
                        char separator);

}  // namespace pylsaspk::lists
