// Each function registers one submodule of pylsaspk.kernels._native.
#pragma once

#include <pybind11/pybind11.h>

namespace pylsaspk::bindings {

void bind_ngrams(pybind11::module_ module);
void bind_products(pybind11::module_ module);
void bind_lists(pybind11::module_ module);
void bind_dtw(pybind11::module_ module);
void bind_eigen(pybind11::module_ module);
void bind_simd(pybind11::module_ module);
void bind_spectra(pybind11::module_ module);
void bind_mixture(pybind11::module_ module);

}  // namespace pylsaspk::bindings
