// SIMD vector types at the width of the compilation target. Only for *.simd.cpp files.
//
// Code in those files has internal linkage and uses no standard containers: the linker keeps one
// copy of a shared inline function, and the AVX-512 copy could replace the baseline one.
#pragma once

#include <cstddef>
#include <cstring>

#include "simd/target.hpp"

namespace pylsaspk::simd {
namespace {

constexpr Target kTarget = Target::PYLSASPK_TARGET;
constexpr int kVectorBytes = kTarget == Target::avx512 ? 64 : kTarget == Target::avx2 ? 32 : 16;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vector = typename VectorOf<T>::type;

template <class T>
inline Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

template <class T>
inline Vector<T> load(const T* from) {
  Vector<T> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T>
inline void store(T* to, Vector<T> vector) {
  std::memcpy(to, &vector, sizeof vector);
}

}  // namespace
}  // namespace pylsaspk::simd
