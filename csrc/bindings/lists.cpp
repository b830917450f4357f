#include <pybind11/stl.h>

#include <algorithm>
#include <optional>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "lists/id_encoder.hpp"
#include "lists/line_formatter.hpp"
#include "lists/rows.hpp"
#include "lists/score_counts.hpp"
#include "lists/trial_table.hpp"

namespace pylsaspk::bindings {
namespace {

// Returns the array of `get_value(k)` for k < `count`, computed without the GIL.
template <class T, class GetValue>
Array<T> generate_array(std::size_t count, GetValue get_value) {
  Array<T> values(count);
  T* output = values.mutable_data();
  {
    py::gil_scoped_release unlocked;
    for (std::size_t k = 0; k < count; ++k) output[k] = get_value(k);
  }
  return values;
}

template <class T>
std::span<const T> to_const_span(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// Returns (codes, new ids).
template <class GetId>
py::tuple encode_ids(lists::IdEncoder& encoder, GetId get_id, std::size_t count) {
  Array<std::int32_t> codes(count);
  std::vector<std::string_view> new_ids;
  {
    py::gil_scoped_release unlocked;
    new_ids = encoder.encode(get_id, count, codes.mutable_data());
  }
  return py::make_tuple(codes, new_ids);
}

void bind_rows(py::module_ module) {
  using lists::Rows;
  py::class_<Rows>(module, "Rows")
      .def(py::init([](std::string_view text, char separator, bool multiline) {
        py::gil_scoped_release unlocked;
        return Rows(text, separator, multiline);
      }))
      .def("__len__", &Rows::size)
      .def("get_line_index", &Rows::get_line_index)
      .def("get_cells",
           [](const Rows& rows, std::size_t row) {
             std::vector<std::string_view> cells(rows.get_width(row));
             for (std::size_t k = 0; k < cells.size(); ++k) cells[k] = rows.get_cell(row, k);
             return cells;
           })
      .def("get_widths",
           [](const Rows& rows) {
             return generate_array<std::uint32_t>(rows.size(),
                                                  [&](auto row) { return rows.get_width(row); });
           })
      .def("parse_numbers", [](const Rows& rows, std::size_t column) {
        std::optional<std::size_t> first_invalid_row;
        auto numbers = generate_array<double>(rows.size(), [&](std::size_t row) {
          double number;
          if (!lists::parse_number(rows.get_cell(row, column), number) && !first_invalid_row) {
            first_invalid_row = row;
          }
          return number;
        });
        return py::make_tuple(numbers, first_invalid_row);
      });
  module.def("scan_text", [](std::string_view text) {
    py::gil_scoped_release unlocked;
    const auto [line_feed_count, is_normalized] = lists::scan_text(text);
    return std::pair(line_feed_count, is_normalized);
  });
}

void bind_id_encoder(py::module_ module) {
  py::class_<lists::IdEncoder>(module, "IdEncoder")
      .def(py::init<>())
      .def("encode_column",
           [](lists::IdEncoder& self, const lists::Rows& rows, std::size_t column) {
             return encode_ids(
                 self, [&](auto row) { return rows.get_cell(row, column); }, rows.size());
           })
      .def("encode_joined", [](lists::IdEncoder& self, std::string_view joined) {
        std::vector<std::string_view> ids;
        for (std::size_t start = 0; start <= joined.size(); start += ids.back().size() + 1) {
          ids.push_back(joined.substr(start, joined.find('\0', start) - start));
        }
        return encode_ids(self, [&](auto k) { return ids[k]; }, ids.size());
      });
}

void bind_line_formatter(py::module_ module) {
  using lists::CellTable;
  using Codes = CastArray<std::int32_t>;
  py::class_<CellTable>(module, "CellTable")
      .def(py::init<>())
      .def("__len__", &CellTable::size)
      .def("extend", [](CellTable& self, const std::vector<std::string_view>& cells) {
        for (const std::string_view cell : cells) self.append(cell);
      });
  module.def("format_lines", [](const std::vector<const CellTable*>& cell_tables,
                                const std::vector<Codes>& codes,
                                const std::vector<CastArray<double>>& numbers, char separator) {
    const auto has_other_size = [&](const auto& column) {
      return column.size() != codes[0].size();
    };
    if (codes.empty() || codes.size() != cell_tables.size() ||
        std::ranges::any_of(codes, has_other_size) ||
        std::ranges::any_of(numbers, has_other_size)) {
      throw py::value_error("the columns must have equal lengths, and each id column its cells");
    }
    std::vector<lists::IdColumn> id_columns;
    for (std::size_t k = 0; k < codes.size(); ++k)
      id_columns.push_back({*cell_tables[k], codes[k].data()});
    std::vector<const double*> number_columns;
    for (const auto& column : numbers) number_columns.push_back(column.data());
    const std::size_t line_count = codes[0].size();
    lists::TextBuffer text;
    {
      py::gil_scoped_release unlocked;
      text = lists::format_lines(id_columns, number_columns, line_count, separator);
    }
    const py::capsule owner(text.bytes.get(),
                            [](void* bytes) { delete[] static_cast<char*>(bytes); });
    const auto* bytes = reinterpret_cast<std::uint8_t*>(text.bytes.release());
    return Array<std::uint8_t>(static_cast<py::ssize_t>(text.size), bytes, owner);
  });
}

void bind_trials(py::module_ module) {
  using Int64Array = Array<std::int64_t>;
  using UInt32Array = Array<std::uint32_t>;
  const auto make_table = [](const Int64Array& trials, UInt32Array& slots) {
    return lists::TrialTable(to_const_span(trials),
                             {slots.mutable_data(), to_const_span(slots).size()});
  };
  module.def("fill_table", [make_table](const Int64Array& trials, UInt32Array slots) {
    std::vector<std::pair<std::int64_t, std::int64_t>> duplicates;
    {
      py::gil_scoped_release unlocked;
      duplicates = make_table(trials, slots).insert_trials();
    }
    const std::size_t count = duplicates.size();
    return py::make_tuple(
        generate_array<std::int64_t>(count, [&](auto k) { return duplicates[k].first; }),
        generate_array<std::int64_t>(count, [&](auto k) { return duplicates[k].second; }));
  });
  module.def("find_in_table",
             [make_table](const Int64Array& trials, UInt32Array slots, const Int64Array& queries) {
               Int64Array rows(queries.size());
               {
                 py::gil_scoped_release unlocked;
                 make_table(trials, slots).find_rows(to_const_span(queries), rows.mutable_data());
               }
               return rows;
             });
  module.def("count_scores", [](const Array<double>& scores, const Int64Array& histogram_indices,
                                const Array<double>& thresholds, UInt32Array counts) {
    py::gil_scoped_release unlocked;
    lists::count_scores(to_const_span(scores), histogram_indices.data(), to_const_span(thresholds),
                        counts.mutable_data());
  });
}

}  // namespace

void bind_lists(py::module_ module) {
  bind_rows(module);
  bind_id_encoder(module);
  bind_line_formatter(module);
  bind_trials(module);
}

}  // namespace pylsaspk::bindings
