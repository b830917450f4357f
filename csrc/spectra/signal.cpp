#include "spectra/signal.hpp"

#include <algorithm>
#include <cmath>

namespace pylsaspk::spectra {
namespace {

constexpr double kMinPeak = 1e-30, kMaxPeak = 1e30;

void rescale_extreme_signal(std::vector<double>& samples) {
  const auto is_above_min = [](double sample) { return std::abs(sample) > kMinPeak; };
  const auto is_above_max = [](double sample) { return std::abs(sample) >= kMaxPeak; };
  if (std::ranges::any_of(samples, is_above_min) && std::ranges::none_of(samples, is_above_max))
    return;
  double peak = 0;
  for (const double sample : samples) peak = std::max(peak, std::abs(sample));
  for (double& sample : samples) sample /= peak ? peak : 1;
}

// Returns the centroid of the samples' fourth powers, which stationary noise barely shifts.
Index find_centroid(std::span<const double> samples) {
  double total = 0, moment = 0;
  // The offset of 0.25 keeps the centroid of a symmetric signal away from a rounding tie.
  double position = 0.25;
  for (const double sample : samples) {
    const double weight = (sample * sample) * (sample * sample);
    total += weight;
    moment += weight * position++;
  }
  return total ? moment / total : 0;
}

}  // namespace

Signal::Signal(Samples recording, Endpoints rule, Index shift) {
  std::visit(
      [&](auto input) {
        auto first = input.begin(), last = input.end();
        const auto is_nonzero = [](auto sample) { return sample != 0; };
        if (rule != Endpoints::none && std::any_of(first, last, is_nonzero)) {
          first = std::find_if(first, last, is_nonzero);
          last = std::find_if(input.rbegin(), input.rend(), is_nonzero).base();
        }
        samples.assign(first, last);
        start = first - input.begin();
      },
      recording);
  rescale_extreme_signal(samples);
  if (rule == Endpoints::none || rule == Endpoints::peak) return;
  const Index grid_offset = find_centroid(samples) % shift;
  samples.erase(samples.begin(), samples.begin() + grid_offset);
  start += grid_offset;
}

}  // namespace pylsaspk::spectra
