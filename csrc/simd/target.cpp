#include "simd/target.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace pylsaspk::simd {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

Target detect_fastest_target() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return Target::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Target::avx2;
#endif
  return Target::baseline;
}

std::atomic<Target> active{detect_fastest_target()};

}  // namespace

std::vector<std::string> available_targets() {
  return {kNames, kNames + static_cast<int>(detect_fastest_target()) + 1};
}

Target active_target() { return active; }

std::string active_target_name() { return kNames[static_cast<int>(active_target())]; }

void select_target(const std::string& name) {
  const auto names = available_targets();
  const auto match = std::find(names.begin(), names.end(), name);
  if (match == names.end()) {
    throw std::invalid_argument("this CPU has no instruction set '" + name + "'; its best is '" +
                                names.back() + "'");
  }
  active = static_cast<Target>(match - names.begin());
}

}  // namespace pylsaspk::simd
