#include "dtw/dtw.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "dtw/search_prefilter.hpp"

namespace pylsaspk::bindings {
namespace {

using dtw::Match;
using dtw::Pair;
using dtw::Sequence;

// Raises a pending KeyboardInterrupt, or CancelledError if another worker thread has failed.
void check_cancellation() {
  py::gil_scoped_acquire locked;
  py::module_::import("pylsaspk.core.threads").attr("raise_if_cancelled")();
}

// dtw::Options together with the storage of its weights.
struct Settings {
  dtw::Options options;
  std::vector<double> weights;

  dtw::Options get_weighted_options() const {
    dtw::Options result = options;
    if (!weights.empty()) result.weights = weights.data();
    return result;
  }

  bool accepts_feature_count(int64_t features) const {
    return weights.empty() || std::ssize(weights) == features;
  }
};

template <class T>
bool is_in_range(const T* values, int64_t count) {
  return simd::dispatch(
      [&](auto target) { return dtw::Kernels<target(), T>::is_in_range(values, count); });
}

[[noreturn]] void throw_input_error(const py::str& message) {
  py::set_error(py::module_::import("pylsaspk.core.errors").attr("InputError"), message);
  throw py::error_already_set();
}

// Weights can make in-range values overflow. After an overflow the total is either correct or huge,
// so only pairs with a huge or infinite total are inspected.
template <class T>
void require_no_overflow(const Pair<T>& pair, const std::vector<double>& weights) {
  constexpr double kLimit = dtw::kMaxMagnitude<T>;
  const double distance = pair.matches ? pair.matches->distance : pair.distance;
  if (distance < kLimit / (pair.x.length + pair.y.length)) return;
  const int64_t features = std::ssize(weights);
  for (const Sequence<T>& sequence : {pair.x, pair.y}) {
    for (int64_t k = 0; k < features; ++k) {
      const double limit = kLimit / std::sqrt(weights[k]);
      for (int64_t frame = 0; weights[k] > 1 && frame < sequence.length; ++frame) {
        const T value = sequence.values[frame * features + k];
        if (std::abs(value) <= limit) continue;
        py::gil_scoped_acquire locked;
        const py::str message =
            "weights[{}] is {:g} and that feature reaches {:g}, which overflows {}; scale them so "
            "that each value times the root of its weight is within {:.0e}";
        throw_input_error(message.format(k, weights[k], value, py::dtype::of<T>(), kLimit));
      }
    }
  }
}

// Solves `count` pairs without the GIL. Calls `make_pair(k)` to get pair k and `store_result(k,
// pair)` with its outputs, each in ascending order of k.
template <class T>
void solve_batch(int64_t count, int64_t features, const Settings& settings, auto make_pair,
                 auto store_result) {
  // A multiple of every lane count, small enough for the pairs to stay in the cache.
  constexpr int64_t kPairsPerCall = 1024;
  const dtw::Options options = settings.get_weighted_options();
  std::vector<Pair<T>> pairs(std::min(count, kPairsPerCall));
  try {
    py::gil_scoped_release unlocked;
    for (int64_t first = 0; first < count; first += kPairsPerCall) {
      const int64_t size = std::min(count - first, kPairsPerCall);
      for (int64_t k = 0; k < size; ++k) pairs[k] = make_pair(first + k);
      simd::dispatch([&](auto target) {
        dtw::Kernels<target(), T>::solve(pairs.data(), size, features, options);
      });
      for (int64_t k = 0; k < size; ++k) {
        // With a pruning limit, an infinite total does not indicate an overflow.
        if (options.weights && std::isinf(pairs[k].limit)) {
          require_no_overflow(pairs[k], settings.weights);
        }
        store_result(first + k, pairs[k]);
      }
    }
  } catch (const dtw::PathTooLarge& path) {
    const py::str message =
        "aligning {:,} frames with {:,} needs {:,.1f} GB, over the limit of {:g} GB for a path; "
        "narrow the band with radius=";
    throw_input_error(
        message.format(path.x_length, path.y_length, path.bytes / 1e9, dtw::kMaxPathBytes / 1e9));
  }
}

template <class T>
void solve_one(Pair<T>& pair, int64_t features, const Settings& settings) {
  solve_batch<T>(
      1, features, settings, [&](int64_t) { return pair; },
      [&](int64_t, const Pair<T>& solved) { pair = solved; });
}

// Returns `object` as a Sequence if it is a valid, contiguous, aligned array of T. `features` is
// the required feature count; if it is 0, it is set from `object`.
template <class T>
std::optional<Sequence<T>> try_view_sequence(py::handle object, int64_t& features) {
  // A subclass, such as a masked array, needs the validation in Python.
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return {};
  if (!Array<T>::check_(object)) return {};
  const auto array = py::reinterpret_borrow<Array<T>>(object);
  if (array.ndim() < 1 || array.ndim() > 2 || array.size() == 0) return {};
  const int64_t width = array.ndim() == 2 ? array.shape(1) : 1;
  if (features == 0) features = width;
  if (width != features || array.shape(0) > dtw::kMaxFrames) return {};
  if (!(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_)) return {};
  if (!is_in_range(array.data(), array.size())) return {};
  return Sequence<T>{array.data(), array.shape(0)};
}

template <class T>
py::object solve_single_pair_as(py::handle x, py::handle y, const Settings& settings,
                                bool with_path) {
  int64_t features = 0;
  const auto first = try_view_sequence<T>(x, features), second = try_view_sequence<T>(y, features);
  if (!first || !second || !settings.accepts_feature_count(features)) return py::none();
  Pair<T> pair{*first, *second};
  const std::unique_ptr<int64_t[]> reversed_path(
      with_path ? new int64_t[2 * (pair.x.length + pair.y.length)] : nullptr);
  pair.path = reversed_path.get();
  solve_one(pair, features, settings);
  if (!with_path) return py::float_(pair.distance);
  Array<int64_t> path({pair.path_length, int64_t{2}});
  int64_t* out = path.mutable_data();
  for (int64_t point = pair.path_length; point-- > 0;) {
    out = std::copy_n(&reversed_path[2 * point], 2, out);
  }
  return py::make_tuple(pair.distance, path);
}

// Validation in Python takes longer than solving a short pair. This accepts any objects, and
// returns None unless both are valid arrays of the same floating-point type.
template <bool kWithPath>
py::object solve_single_pair(py::handle x, py::handle y, const Settings& settings) {
  return Array<double>::check_(x) ? solve_single_pair_as<double>(x, y, settings, kWithPath)
                                  : solve_single_pair_as<float>(x, y, settings, kWithPath);
}

// Returns the cumulative lengths of `sequences`, from 0, if all are valid arrays of T with the same
// feature count.
template <class T>
std::optional<Array<int64_t>> compute_offsets_as(const py::tuple& sequences) {
  Array<int64_t> offsets(sequences.size() + 1);
  int64_t features = 0, *offset = offsets.mutable_data();
  *offset = 0;
  for (py::handle object : sequences) {
    const auto sequence = try_view_sequence<T>(object, features);
    if (!sequence) return {};
    offset[1] = offset[0] + sequence->length;
    ++offset;
  }
  return offsets;
}

// A View from sequences.py: validated sequences, concatenated in one array or held in a tuple.
template <class T>
class Collection {
 public:
  explicit Collection(py::handle view)
      : features(view.attr("features").cast<int64_t>()),
        storage_(view.attr("storage")),
        offsets_(view.attr("offsets")) {}

  Sequence<T> operator[](int64_t index) const {
    const bool is_tuple = PyTuple_Check(storage_.ptr());
    PyObject* array = is_tuple ? PyTuple_GET_ITEM(storage_.ptr(), index) : storage_.ptr();
    const T* values = reinterpret_cast<const T*>(py::detail::array_proxy(array)->data);
    const int64_t* offset = offsets_.data() + index;
    return {values + (is_tuple ? 0 : offset[0] * features), offset[1] - offset[0]};
  }

  const int64_t features;

 private:
  py::object storage_;
  Array<int64_t> offsets_;
};

// The functions below take two collections of T. The caller has validated all arguments.

// Solves the pairs (xs[i[k]], ys[j[k]]). If `warped` is given, pair k writes to it from frame
// `starts[k]`. `limits` optionally holds a pruning limit for each x.
template <class T>
void solve_pairs(py::handle x_view, py::handle y_view, const Array<int64_t>& i,
                 const Array<int64_t>& j, const Settings& settings, Array<T> distances,
                 std::optional<Array<T>> warped, std::optional<Array<int64_t>> starts,
                 std::optional<Array<T>> limits) {
  const Collection<T> xs(x_view), ys(y_view);
  const int64_t *const rows = i.data(), *const columns = j.data();
  T* const results = distances.mutable_data();
  T* const frames = warped ? warped->mutable_data() : nullptr;
  const T* const limit = limits ? limits->data() : nullptr;
  const auto make_pair = [&](int64_t k) {
    Pair<T> pair{xs[rows[k]], ys[columns[k]]};
    if (frames) pair.warped = frames + starts->data()[k] * xs.features;
    if (limit) pair.limit = limit[rows[k]];
    return pair;
  };
  solve_batch<T>(i.size(), xs.features, settings, make_pair,
                 [&](int64_t k, const Pair<T>& pair) { results[k] = pair.distance; });
}

// Fills part of a distance matrix. Each row (i, start, stop) of `segments` compares xs[i] with the
// ys at y_order[start:stop]. If `mirrored`, the transposed entries are written too.
template <class T>
void solve_matrix(py::handle x_view, py::handle y_view, const Array<int64_t>& segments,
                  const Array<int64_t>& y_order, const Settings& settings, Array<T> distances,
                  bool mirrored) {
  const Collection<T> xs(x_view), ys(y_view);
  const auto segment = segments.unchecked<2>();
  int64_t count = 0;
  for (int64_t k = 0; k < segment.shape(0); ++k) count += segment(k, 2) - segment(k, 1);
  auto next_cell = [&, k = int64_t{0}, position = segment(0, 1), order = y_order.data()]() mutable {
    if (position == segment(k, 2)) position = segment(++k, 1);
    return std::pair(segment(k, 0), order[position++]);
  };
  const auto make_pair = [&, next = next_cell](int64_t) mutable {
    const auto [i, j] = next();
    return Pair<T>{xs[i], ys[j]};
  };
  auto matrix = distances.template mutable_unchecked<2>();
  const auto store_result = [&, next = next_cell](int64_t, const Pair<T>& pair) mutable {
    const auto [i, j] = next();
    matrix(i, j) = pair.distance;
    if (mirrored) matrix(j, i) = pair.distance;
  };
  solve_batch<T>(count, xs.features, settings, make_pair, store_result);
}

// Fills `bounds`, of shape (len(xs), len(ys)). See dtw::Kernels::compute_lower_bounds.
template <class T>
void compute_lower_bounds(py::handle x_view, py::handle y_view, const Settings& settings,
                          Array<T> bounds) {
  const Collection<T> x_collection(x_view), y_collection(y_view);
  std::vector<Sequence<T>> xs(bounds.shape(0)), ys(bounds.shape(1));
  for (int64_t i = 0; i < std::ssize(xs); ++i) xs[i] = x_collection[i];
  for (int64_t j = 0; j < std::ssize(ys); ++j) ys[j] = y_collection[j];
  T* const output = bounds.mutable_data();
  py::gil_scoped_release unlocked;
  simd::dispatch([&](auto target) {
    dtw::Kernels<target(), T>::compute_lower_bounds(xs.data(), xs.size(), ys.data(), ys.size(),
                                                    x_collection.features, settings.options,
                                                    output);
  });
}

Array<Match> make_empty_matches(int64_t count) {
  Array<Match> matches(count);
  std::fill_n(matches.mutable_data(), count, Match{INFINITY, 0, 0, dtw::kMaxFrames});
  return matches;
}

// Returns the best match of ys[j[k]] in xs[i[k]] for each k. If `frames` is given, pair k writes
// its matched frames to it from index `starts[k]`.
template <class T>
Array<Match> search_pairs(py::handle x_view, py::handle y_view, const Array<int64_t>& i,
                          const Array<int64_t>& j, const Settings& settings,
                          std::optional<Array<int64_t>> frames,
                          std::optional<Array<int64_t>> starts) {
  const Collection<T> xs(x_view), ys(y_view);
  Array<Match> matches = make_empty_matches(i.size());
  Match* const results = matches.mutable_data();
  int64_t* const matched = frames ? frames->mutable_data() : nullptr;
  const auto make_pair = [&](int64_t k) {
    Pair<T> pair{xs[i.data()[k]], ys[j.data()[k]]};
    pair.matches = results + k;
    if (matched) pair.matched_frames = matched + starts->data()[k];
    return pair;
  };
  solve_batch<T>(i.size(), xs.features, settings, make_pair, [](int64_t, const Pair<T>&) {});
  return matches;
}

// Returns the best match of `query` for each block of end frames in `series`, and the final limit.
// Only distances within that limit are exact. See dtw::Options::limiting_rank.
template <class T>
std::pair<Array<Match>, double> search(const Array<T>& series, const Array<T>& query,
                                       Settings settings, int64_t block, int64_t skipped_ends,
                                       double limit, int64_t limiting_rank) {
  Pair<T> pair{{series.data(), series.shape(0)}, {query.data(), query.shape(0)}};
  Array<Match> matches = make_empty_matches((pair.x.length + block - 1) / block);
  pair.matches = matches.mutable_data();
  pair.skipped_ends = skipped_ends;
  pair.limit = limit;
  settings.options.block = block;
  settings.options.limiting_rank = limiting_rank;
  solve_one(pair, series.shape(1), settings);
  return {matches, std::min<double>(limit, pair.limit)};
}

// Returns the mask of needed blocks and the limit. See dtw::prefilter_search.
template <class T>
std::pair<Array<bool>, double> prefilter_search(const Array<T>& series, const Array<T>& query,
                                                const Settings& settings, int64_t block,
                                                int64_t rank) {
  const Sequence<T> x{series.data(), series.shape(0)}, y{query.data(), query.shape(0)};
  dtw::Options options = settings.get_weighted_options();
  options.block = block;
  Array<bool> is_needed((x.length + block - 1) / block);
  const double limit =
      simd::dispatch([&, features = series.shape(1), mask = is_needed.mutable_data()](auto target) {
        py::gil_scoped_release unlocked;
        return dtw::prefilter_search<target()>(x, y, features, options, rank, mask);
      });
  return {is_needed, limit};
}

template <class T>
void bind_type(py::module_& module) {
  using py::arg;
  module.def(
      "in_range", [](const Array<T>& values) { return is_in_range(values.data(), values.size()); },
      arg("values").noconvert());
  module.def("pairs", &solve_pairs<T>, arg("xs"), arg("ys"), arg("i"), arg("j"), arg("settings"),
             arg("distances").noconvert(), arg("warped").noconvert() = py::none(),
             arg("starts") = py::none(), arg("limits") = py::none());
  module.def("matrix", &solve_matrix<T>, arg("xs"), arg("ys"), arg("pieces"), arg("y_order"),
             arg("settings"), arg("distances").noconvert(), arg("mirrored"));
  module.def("compute_lower_bounds", &compute_lower_bounds<T>, arg("xs"), arg("ys"),
             arg("settings"), arg("bounds").noconvert());
  module.def("search", &search<T>, arg("series").noconvert(), arg("query").noconvert(),
             arg("settings"), arg("block"), arg("skipped_ends"), arg("limit"),
             arg("limiting_rank"));
  module.def("prefilter_search", &prefilter_search<T>, arg("series").noconvert(),
             arg("query").noconvert(), arg("settings"), arg("block"), arg("rank"));
}

}  // namespace

void bind_dtw(py::module_ module) {
  using dtw::Band, dtw::Metric, dtw::Step;
  PYBIND11_NUMPY_DTYPE(Match, distance, start, end, earliest_start);
  module.attr("MATCH") = py::dtype::of<Match>();
  module.attr("BLOCK_UNIT") = dtw::kBlockUnit;
  module.attr("MAX_FRAMES") = dtw::kMaxFrames;
  module.attr("MAX_MAGNITUDE") = py::dict(py::arg("float32") = dtw::kMaxMagnitude<float>,
                                          py::arg("float64") = dtw::kMaxMagnitude<double>);
  py::enum_<Metric>(module, "Metric")
      .value("euclidean", Metric::euclidean)
      .value("sqeuclidean", Metric::sqeuclidean)
      .value("cityblock", Metric::cityblock)
      .value("cosine", Metric::cosine);
  py::enum_<Step>(module, "Step")
      .value("symmetric2", Step::symmetric2)
      .value("symmetric1", Step::symmetric1)
      .value("asymmetric", Step::asymmetric)
      .value("symmetricP05", Step::symmetricP05)
      .value("symmetricP1", Step::symmetricP1)
      .value("symmetricP2", Step::symmetricP2);
  py::enum_<Band>(module, "Band")
      .value("widened", Band::widened)
      .value("strict", Band::strict)
      .value("slanted", Band::slanted);
  py::class_<Settings>(module, "Settings")
      .def(py::init([](Metric metric, Step step, Band band, int64_t radius, double penalty,
                       bool normalize, bool symmetric, std::vector<double> weights) {
        dtw::Options options{metric, step, band, radius, penalty, normalize, symmetric};
        options.checkpoint = check_cancellation;
        return Settings{options, std::move(weights)};
      }));
  module.def("distance", &solve_single_pair<false>);
  module.def("align", &solve_single_pair<true>);
  module.def("compute_offsets", [](const py::tuple& sequences) {
    const auto offsets = compute_offsets_as<double>(sequences);
    return offsets ? offsets : compute_offsets_as<float>(sequences);
  });
  module.def("lanes", [](int itemsize) {
    return simd::dispatch([&](auto target) {
      return itemsize == 4 ? dtw::Kernels<target(), float>::get_lane_count()
                           : dtw::Kernels<target(), double>::get_lane_count();
    });
  });
  module.def("search_pairs32", &search_pairs<float>);
  module.def("search_pairs64", &search_pairs<double>);
  bind_type<double>(module);
  bind_type<float>(module);
}

}  // namespace pylsaspk::bindings
