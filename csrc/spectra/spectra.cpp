#include "spectra/spectra.hpp"

#include <cmath>
#include <numbers>
#include <stdexcept>

namespace pylsaspk::spectra {

void compute_lpc_cepstra(const Frames& frames, Index order, double* out) {
  simd::dispatch([&](auto target) { compute_lpc_lanes<target()>(frames, order, out); });
}

FilterBank::FilterBank(const double* weights, Index count, Index bins) {
  if (bins < 3 || (bins - 1) & (bins - 2)) {
    throw std::invalid_argument("weights must have 2^k + 1 columns (FFT bins), k >= 1");
  }
  for (Index k = 0; k < bins; ++k) {
    cosines_.push_back(std::cos(std::numbers::pi * k / (bins - 1)));
    sines_.push_back(std::sin(std::numbers::pi * k / (bins - 1)));
  }
  for (const double* row = weights; row < weights + count * bins; row += bins) {
    Index first = 0, last = bins;
    while (first < last && row[first] == 0) ++first;
    while (first < last && row[last - 1] == 0) --last;
    weights_.insert(weights_.end(), row + first, row + last);
    offsets_.push_back(std::ssize(weights_));
    first_bins_.push_back(first);
  }
}

Index FilterBank::count() const { return std::ssize(first_bins_); }

void FilterBank::apply(const Frames& frames, double* out) const {
  const Index fft_size = 2 * (std::ssize(cosines_) - 1);
  if (frames.length > fft_size) throw std::invalid_argument("the window is longer than the FFT");
  const Filters filters{count(),         fft_size,        cosines_.data(),   sines_.data(),
                        weights_.data(), offsets_.data(), first_bins_.data()};
  simd::dispatch([&](auto target) { compute_band_lanes<target()>(frames, filters, out); });
}

}  // namespace pylsaspk::spectra
