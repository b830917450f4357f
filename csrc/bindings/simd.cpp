#include <pybind11/stl.h>

#include "bindings/topics.hpp"
#include "simd/target.hpp"

namespace pylsaspk::bindings {

void bind_simd(pybind11::module_ module) {
  module.def("available", &simd::available_targets);
  module.def("active", &simd::active_target_name);
  module.def("select", &simd::select_target, pybind11::arg("name"));
}

}  // namespace pylsaspk::bindings
