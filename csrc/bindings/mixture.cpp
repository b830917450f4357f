#include "mixture/mixture.hpp"

#include <algorithm>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"

namespace pylsaspk::bindings {
namespace {

using mixture::Index;
using Doubles = CastArray<double>;
using Integers = CastArray<std::int64_t>;

// The caller has checked shapes and indices. Consecutive trials with the same test share the
// quadratic terms.
Doubles sum_log_likelihoods(const Doubles& quadratic, const Doubles& linear, const Doubles& frames,
                            const Integers& offsets, const Integers& i, const Integers& j) {
  const mixture::Mixtures mixtures{quadratic.data(), linear.data(), quadratic.shape(0),
                                   frames.shape(1)};
  const Index count = i.size();
  Doubles result(count);
  double* const sums = result.mutable_data();
  const std::int64_t *starts = offsets.data(), *models = i.data(), *tests = j.data();
  {
    py::gil_scoped_release unlocked;
    std::fill_n(sums, count, 0.0);
    for (Index first = 0, last = 0; first < count; first = last) {
      const auto row = tests[first];
      while (last < count && tests[last] == row) ++last;
      const mixture::Test test{frames.data() + starts[row] * mixtures.features,
                               starts[row + 1] - starts[row], models + first, last - first};
      simd::dispatch([&](auto target) {
        mixture::add_log_likelihoods<target()>(mixtures, test, sums + first);
      });
    }
  }
  return result;
}

}  // namespace

void bind_mixture(py::module_ module) { module.def("sum_log_likelihoods", &sum_log_likelihoods); }

}  // namespace pylsaspk::bindings
