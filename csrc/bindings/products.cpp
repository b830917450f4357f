// Bindings of csrc/products. Callers in pylsaspk/kernels validate the shapes.
#include "products/products.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "products/pairs.hpp"
#include "products/search.hpp"

namespace pylsaspk::bindings {
namespace {

using IndexVector = Array<std::int64_t>;

// Values, scales and offsets.
template <class T>
using RowArrays = std::tuple<Array<T>, Array<T>, std::optional<Array<T>>>;

template <class T>
products::Rows<T> view_rows(const Array<T>& values) {
  return {values.data(), nullptr, nullptr, values.shape(0), values.shape(1)};
}

template <class T>
products::Rows<T> view_rows(const RowArrays<T>& arrays) {
  const auto& [values, scales, offsets] = arrays;
  return {values.data(), scales.data(), offsets ? offsets->data() : nullptr, values.shape(0),
          values.shape(1)};
}

template <class T>
products::Matrix<const T> view_matrix(const Array<T>& matrix) {
  return {matrix.data(), matrix.shape(0), matrix.shape(1), matrix.shape(1)};
}

// `out` may be a block of a larger matrix.
template <class T>
products::Matrix<T> view_output_matrix(py::array_t<T>& out) {
  return {out.mutable_data(), out.shape(0), out.shape(1), out.strides(0) / out.itemsize()};
}

products::Panels view_panels(Array<float>& terms, Array<std::uint32_t>& words, py::ssize_t width) {
  return {reinterpret_cast<products::PanelTerms*>(terms.mutable_data()),
          reinterpret_cast<products::Words*>(words.mutable_data()), terms.shape(0), width};
}

template <class T>
void multiply(Array<T> a, Array<T> b, py::array_t<T> out) {
  struct alignas(64) Workspace {
    T values[products::kBlockRows * products::kBlockDepth];
  };
  const auto left = view_matrix(a), right = view_matrix(b);
  const auto product = view_output_matrix(out);
  py::gil_scoped_release released;
  const std::unique_ptr<Workspace> workspace(new Workspace);
  simd::dispatch(
      [&](auto target) { products::multiply<target()>(left, right, product, workspace->values); });
}

template <class T>
bool compute_norms(Array<T> values, Array<double> out_norms, Array<T> out_scales) {
  const auto rows = view_rows(values);
  double* norms = out_norms.mutable_data();
  T* scales = out_scales.mutable_data();
  py::gil_scoped_release released;
  return simd::dispatch([&](auto target) {
    return products::RowKernels<target(), T>::compute_norms(rows, norms, scales);
  });
}

template <class T>
void score_matrix(RowArrays<T> a, RowArrays<T> b, py::array_t<T> out) {
  const auto left = view_rows(a), right = view_rows(b);
  const auto scores = view_output_matrix(out);
  py::gil_scoped_release released;
  simd::dispatch([&](auto target) {
    if (std::min(left.count, right.count) < products::kMinPackedRows) {
      products::RowKernels<target(), T>::score_streaming(left, right, scores);
    } else {
      products::score_packed<target()>(left, right, scores);
    }
  });
}

template <class T>
bool score_masked(RowArrays<T> a, RowArrays<T> b, Array<std::uint8_t> mask, std::int64_t first_bit,
                  py::array_t<T> out) {
  const auto left = view_rows(a), right = view_rows(b);
  const auto scores = view_output_matrix(out);
  const products::BitMask bits{mask.data(), first_bit};
  py::gil_scoped_release released;
  return simd::dispatch([&](auto target) {
    return products::RowKernels<target(), T>::score_masked(left, right, bits, scores);
  });
}

template <class T>
bool stream_cosines(Array<T> a, Array<T> b, py::array_t<T> out) {
  const auto left = view_rows(a), right = view_rows(b);
  if (std::min(left.count, right.count) >= products::kMinPackedRows) {
    throw py::value_error("a or b must have fewer than MIN_PACKED_ROWS rows");
  }
  const auto scores = view_output_matrix(out);
  py::gil_scoped_release released;
  return simd::dispatch([&](auto target) {
    return products::RowKernels<target(), T>::score_streaming(left, right, scores);
  });
}

Array<std::uint32_t> sort_pair_indices(IndexVector i, IndexVector j, std::int64_t limit) {
  Array<std::uint32_t> sorted({i.size(), py::ssize_t{3}});
  auto* pairs = reinterpret_cast<products::Pair*>(sorted.mutable_data());
  py::gil_scoped_release released;
  products::sort_pairs({i.data(), j.data(), i.size(), UINT32_MAX, limit}, pairs);
  return sorted;
}

template <class T>
void score_row_pairs(RowArrays<T> a, RowArrays<T> b, IndexVector i, IndexVector j, Array<T> out) {
  const auto left = view_rows(a), right = view_rows(b);
  T* scores = out.mutable_data();
  py::gil_scoped_release released;
  const std::unique_ptr<products::Pair[]> pairs(new products::Pair[i.size()]);
  products::sort_pairs({i.data(), j.data(), i.size(), left.count, right.count}, pairs.get());
  simd::dispatch([&](auto target) {
    products::RowKernels<target(), T>::score_pairs(left, right, pairs.get(), i.size(), scores);
  });
}

// Returns nothing if the shapes differ, or if the norm of `vector - center` is out of range.
template <class T>
std::optional<T> score_single_pair(Array<T> values, Array<T> scales, std::int64_t index,
                                   Array<T> vector, Array<T> center) {
  const py::ssize_t width = values.shape(1);
  if (vector.size() != width || center.size() != width) return {};
  std::vector<T> centered(width);
  std::transform(vector.data(), vector.data() + width, center.data(), centered.data(),
                 std::minus());
  double norm;
  T scale, score;
  const products::Rows<T> left{values.data(index), scales.data(index), nullptr, 1, width};
  const products::Rows<T> right{centered.data(), &scale, nullptr, 1, width};
  return simd::dispatch([&](auto target) -> std::optional<T> {
    using Kernels = products::RowKernels<target(), T>;
    if (!Kernels::compute_norms(right, &norm, &scale)) return {};
    Kernels::score_streaming(left, right, {&score, 1, 1, 1});
    return score;
  });
}

void mark_listed_rows(IndexVector i, IndexVector j, Array<bool> out_i, Array<bool> out_j) {
  bool *is_listed_i = out_i.mutable_data(), *is_listed_j = out_j.mutable_data();
  py::gil_scoped_release released;
  products::mark_listed_rows({i.data(), j.data(), i.size(), out_i.size(), out_j.size()},
                             is_listed_i, is_listed_j);
}

void mark_listed_entries(IndexVector offsets_i, IndexVector offsets_j, IndexVector i, IndexVector j,
                         Array<std::uint8_t> out_mask) {
  std::uint8_t* mask = out_mask.mutable_data();
  py::gil_scoped_release released;
  products::mark_listed_entries({i.data(), j.data(), i.size(), offsets_i.size(), offsets_j.size()},
                                offsets_i.data(), offsets_j.data(), mask);
}

template <class T>
void gather_scores(Array<T> matrix, IndexVector offsets_i, IndexVector offsets_j, IndexVector i,
                   IndexVector j, Array<T> out) {
  T* scores = out.mutable_data();
  py::gil_scoped_release released;
  products::gather_scores({i.data(), j.data(), i.size(), offsets_i.size(), offsets_j.size()},
                          matrix.data(), offsets_i.data(), offsets_j.data(), scores);
}

template <class T>
void quantize_references(RowArrays<T> references, Array<float> axis, Array<float> terms,
                         Array<std::uint32_t> words) {
  const auto rows = view_rows(references);
  const auto panels = view_panels(terms, words, rows.width);
  py::gil_scoped_release released;
  simd::dispatch([&](auto target) {
    products::Prefilter<target()>::quantize(rows, axis.data(), products::Side::references, panels);
  });
}

template <class T>
void search_top_k(RowArrays<T> queries, RowArrays<T> references, Array<float> axis,
                  Array<float> terms, Array<std::uint32_t> words, Array<float> max_terms,
                  IndexVector out_indices, Array<T> out_scores) {
  const auto query_rows = view_rows(queries);
  const products::References<T> quantized{
      view_rows(references), view_panels(terms, words, query_rows.width), axis.data(),
      *reinterpret_cast<const products::MaxTerms*>(max_terms.data())};
  const std::int64_t k = out_scores.shape(1);
  std::int64_t* indices = out_indices.mutable_data();
  T* scores = out_scores.mutable_data();
  py::gil_scoped_release released;
  products::search_top_k(query_rows, quantized, k, indices, scores);
}

template <class T>
void select_top_k(Array<T> matrix, IndexVector out_indices, Array<T> out_scores) {
  const auto entries = view_matrix(matrix);
  const std::int64_t k = out_scores.shape(1);
  std::int64_t* indices = out_indices.mutable_data();
  T* scores = out_scores.mutable_data();
  py::gil_scoped_release released;
  products::select_top_k(entries, k, indices, scores);
}

// Defines `function` with implicit conversions disabled, so that an output is never a copy.
template <class Result, class... Arguments>
void define_without_conversion(py::module_ module, const char* name,
                               Result (*function)(Arguments...)) {
  module.def(name, function, ((void)sizeof(Arguments), py::arg().noconvert())...);
}

template <class T>
void bind_typed_products(py::module_ module) {
  define_without_conversion(module, "multiply", &multiply<T>);
  define_without_conversion(module, "compute_norms", &compute_norms<T>);
  define_without_conversion(module, "score_matrix", &score_matrix<T>);
  define_without_conversion(module, "score_masked", &score_masked<T>);
  define_without_conversion(module, "stream_cosines", &stream_cosines<T>);
  define_without_conversion(module, "score_pairs", &score_row_pairs<T>);
  define_without_conversion(module, "score_single_pair", &score_single_pair<T>);
  define_without_conversion(module, "gather_scores", &gather_scores<T>);
  define_without_conversion(module, "quantize", &quantize_references<T>);
  define_without_conversion(module, "search_top_k", &search_top_k<T>);
  define_without_conversion(module, "select_top_k", &select_top_k<T>);
}

}  // namespace

void bind_products(py::module_ module) {
  module.attr("PANEL_ROWS") = products::kPanelRows;
  module.attr("MIN_PACKED_ROWS") = products::kMinPackedRows;
  module.attr("TERM_COUNT") = sizeof(products::MaxTerms) / sizeof(float);
  module.def("count_words_per_row", &products::count_words_per_row);
  module.def("sort_pairs", &sort_pair_indices);
  define_without_conversion(module, "mark_listed_rows", &mark_listed_rows);
  define_without_conversion(module, "mark_listed_entries", &mark_listed_entries);
  bind_typed_products<float>(module);
  bind_typed_products<double>(module);
}

}  // namespace pylsaspk::bindings
