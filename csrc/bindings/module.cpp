#include "bindings/topics.hpp"

PYBIND11_MODULE(_native, module) {
  using namespace pylsaspk::bindings;
  bind_ngrams(module.def_submodule("ngrams"));
  bind_products(module.def_submodule("products"));
  bind_lists(module.def_submodule("lists"));
  bind_dtw(module.def_submodule("dtw"));
  bind_eigen(module.def_submodule("eigen"));
  bind_simd(module.def_submodule("simd"));
  bind_spectra(module.def_submodule("spectra"));
  bind_mixture(module.def_submodule("mixture"));
}
