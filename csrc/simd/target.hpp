// The instruction sets that kernels are compiled for, and run-time dispatch among them.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

namespace pylsaspk::simd {

enum class Target { baseline, avx2, avx512 };

// Returns the names of the targets that this CPU supports, slowest first.
std::vector<std::string> available_targets();

// Returns the target set by select_target, by default the fastest available one.
Target active_target();
std::string active_target_name();

// Sets the active target. Throws std::invalid_argument if this CPU does not support `name`.
void select_target(const std::string& name);

// Calls `kernel` with the active target as a compile-time constant:
//   dispatch([&](auto target) { return sum<target()>(values, count); });
// where a *.simd.cpp file defines the specialisation sum<kTarget>.
template <class Kernel>
decltype(auto) dispatch(Kernel&& kernel) {
#ifdef __x86_64__
  const Target target = active_target();
  if (target == Target::avx512) return kernel(std::integral_constant<Target, Target::avx512>{});
  if (target == Target::avx2) return kernel(std::integral_constant<Target, Target::avx2>{});
#endif
  return kernel(std::integral_constant<Target, Target::baseline>{});
}

}  // namespace pylsaspk::simd
