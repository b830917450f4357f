// NumPy array types for the parameters and return values of the bindings.
#pragma once

#include <pybind11/numpy.h>

#include <utility>
#include <vector>

namespace pylsaspk::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// A C-contiguous array parameter that casts an argument of any dtype to T.
template <class T>
using CastArray = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Returns an array that takes ownership of the memory of `values`, without a copy.
template <class Value>
Array<Value> adopt(std::vector<Value> values) {
  auto* owned = new std::vector<Value>(std::move(values));
  const py::capsule owner(owned, [](void* held) { delete static_cast<std::vector<Value>*>(held); });
  return Array<Value>(static_cast<py::ssize_t>(owned->size()), owned->data(), owner);
}

}  // namespace pylsaspk::bindings
