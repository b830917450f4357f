#include "eigen/eigen.hpp"

#include <stdexcept>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "eigen/lanczos.hpp"

namespace pylsaspk::bindings {
namespace {

template <class T>
void decompose(Array<T> frames, Array<std::int64_t> offsets, Array<double> values,
               Array<double> vectors, Array<bool> is_accurate) {
  const eigen::Matrices<T> matrices{frames.data(), offsets.data(), offsets.size() - 1,
                                    static_cast<int>(frames.shape(1))};
  const eigen::Results results{static_cast<int>(values.shape(1)), values.mutable_data(),
                               vectors.mutable_data(), is_accurate.mutable_data()};
  py::gil_scoped_release released;
  simd::dispatch([&](auto target) { eigen::decompose<target()>(matrices, results); });
}

template <class T>
void bind_decompose(py::module_ module) {
  module.def("decompose", &decompose<T>, py::arg("frames").noconvert(), py::arg("offsets"),
             py::arg("values").noconvert(), py::arg("vectors").noconvert(),
             py::arg("is_accurate").noconvert());
}

void extend_lanczos(Array<double> diagonal, Array<double> off_diagonal, Array<double> updates,
                    Array<double> coefficients, Array<double> basis, Array<double> projection,
                    py::ssize_t locked_count, py::ssize_t first_step, py::ssize_t last_step) {
  const py::ssize_t size = diagonal.size();
  if (off_diagonal.size() != size - 1 || updates.size() != coefficients.size() * size ||
      locked_count < 0 || first_step < 0 || locked_count + last_step > size ||
      basis.size() < (locked_count + last_step + 1) * size || projection.size() < 2 * last_step) {
    throw std::invalid_argument("the arrays of extend_lanczos have inconsistent shapes");
  }
  const eigen::UpdatedTridiagonal matrix{diagonal.data(), off_diagonal.data(), size,
                                         updates.data(),  coefficients.data(), coefficients.size()};
  const eigen::Lanczos lanczos{basis.mutable_data(), locked_count, projection.mutable_data()};
  py::gil_scoped_release released;
  simd::dispatch([&](auto target) {
    eigen::extend_lanczos<target()>(matrix, lanczos, first_step, last_step);
  });
}

}  // namespace

void bind_eigen(py::module_ module) {
  bind_decompose<float>(module);
  bind_decompose<double>(module);
  module.def("extend_lanczos", &extend_lanczos, py::arg("diagonal"), py::arg("off_diagonal"),
             py::arg("updates"), py::arg("coefficients"), py::arg("basis").noconvert(),
             py::arg("projection").noconvert(), py::arg("locked_count"), py::arg("first_step"),
             py::arg("last_step"));
}

}  // namespace pylsaspk::bindings
