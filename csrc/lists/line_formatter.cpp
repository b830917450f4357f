#include "lists/line_formatter.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "lists/hash.hpp"
#include "lists/score_format.hpp"

namespace pylsaspk::lists {
namespace {

std::size_t sum_cell_sizes(IdColumn column, std::size_t line_count) {
  std::size_t byte_count = 0;
  for (std::size_t k = 0; k < line_count; ++k) {
    const auto code = static_cast<std::size_t>(column.codes[k]);
    if (code >= column.cells.size()) throw std::out_of_range("id code out of range");
    byte_count += column.cells[code].size();
  }
  return byte_count;
}

using CellBatch = std::array<std::string_view, kBatchSize>;

// Looks up the cells of `count` lines from `start` on, and starts loading their bytes.
void prefetch_cells(IdColumn column, std::size_t start, std::size_t count, CellBatch& cells) {
  for (std::size_t k = 0; k < count; ++k) {
    cells[k] = column.cells[column.codes[start + k]];
    __builtin_prefetch(cells[k].data());
    __builtin_prefetch(cells[k].data() + CellTable::kCopySize - 1);
  }
}

// Fixed-size copies compile to vector moves. They may write past the returned end.
char* copy_cell(std::string_view cell, char* output) {
  std::size_t offset = 0;
  do {
    std::memcpy(output + offset, cell.data() + offset, CellTable::kCopySize);
  } while ((offset += CellTable::kCopySize) < cell.size());
  return output + cell.size();
}

}  // namespace

TextBuffer format_lines(std::span<const IdColumn> id_columns,
                        std::span<const double* const> number_columns, std::size_t line_count,
                        char separator) {
  std::size_t capacity = CellTable::kCopySize;
  for (const IdColumn column : id_columns)
    capacity += sum_cell_sizes(column, line_count) + line_count;
  capacity += number_columns.size() * line_count * (kScoreBufferSize + 1);
  std::unique_ptr<char[]> bytes(new char[capacity]);
  char* output = bytes.get();
  std::vector<CellBatch> cell_batches(id_columns.size());
  std::vector<ScoreDigits> digit_batches(number_columns.size());
  for (std::size_t start = 0; start < line_count; start += kBatchSize) {
    const std::size_t size = std::min(kBatchSize, line_count - start);
    for (std::size_t column = 0; column < id_columns.size(); ++column) {
      prefetch_cells(id_columns[column], start, size, cell_batches[column]);
    }
    for (std::size_t column = 0; column < number_columns.size(); ++column) {
      digit_batches[column].compute_digits(number_columns[column] + start, size);
    }
    for (std::size_t k = 0; k < size; ++k) {
      for (const CellBatch& cells : cell_batches) {
        output = copy_cell(cells[k], output);
        *output++ = separator;
      }
      for (const ScoreDigits& digits : digit_batches) {
        output = digits.write_score(k, output);
        *output++ = separator;
      }
      output[-1] = '\n';
    }
  }
  const std::size_t byte_count = output - bytes.get();
  return {std::move(bytes), byte_count};
}

}  // namespace pylsaspk::lists
