// Scratch memory for *.simd.cpp files, which cannot use standard containers (see vector.hpp).
#pragma once

#include <cstdint>
#include <new>

#include "simd/vector.hpp"

namespace pylsaspk::simd {
namespace {

// An uninitialized array of T, aligned to kVectorBytes.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() { operator delete(memory_); }

  // Returns storage for at least `count` elements. Reallocation discards the contents.
  T* reserve(int64_t count) {
    if (count > capacity_) {
      void* larger = operator new(count * sizeof(T) + kVectorBytes);
      operator delete(memory_);
      memory_ = larger;
      capacity_ = count;
    }
    return data();
  }

  T* data() const {
    const uintptr_t excess = reinterpret_cast<uintptr_t>(memory_) % kVectorBytes;
    return reinterpret_cast<T*>(static_cast<char*>(memory_) + kVectorBytes - excess);
  }

 private:
  void* memory_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace
}  // namespace pylsaspk::simd
