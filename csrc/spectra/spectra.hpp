// Short-time analysis of a signal: LPC cepstra and filter-bank energies, one frame per SIMD lane.
#pragma once

#include <cstddef>
#include <vector>

#include "simd/target.hpp"

namespace pylsaspk::spectra {

using Index = std::ptrdiff_t;

// Frame t is window[k] * (x[s + k] - pre_emphasis * x[s + k - 1]), where s = t * shift and x is
// zero before its start. The samples cover all `count` frames.
struct Frames {
  const double* samples;
  const double* window;
  Index length, shift, count;
  double pre_emphasis;
};

// A FilterBank as plain pointers, for the SIMD kernel.
struct Filters {
  Index count, fft_size;
  const double *cosines, *sines;  // Of 2 pi k / fft_size, for each bin k.
  // Filter b applies weights[offsets[b]] up to weights[offsets[b + 1]] from bin first_bins[b] on.
  const double* weights;
  const Index *offsets, *first_bins;
};

// Weighted sums over the bins of a power spectrum.
class FilterBank {
 public:
  // `weights` has `count` rows of `bins`. The FFT has 2 * (bins - 1) points: a power of two from 4.
  FilterBank(const double* weights, Index count, Index bins);

  Index count() const;

  // Writes a row for each frame, which must fit the FFT: its energy, then each filter's output.
  void apply(const Frames& frames, double* out) const;

 private:
  std::vector<double> cosines_, sines_, weights_;
  std::vector<Index> offsets_{0}, first_bins_;
};

// Writes a row for each frame: its energy, then `order` cepstra.
void compute_lpc_cepstra(const Frames& frames, Index order, double* out);

// SIMD implementations of the functions above.
template <simd::Target>
void compute_lpc_lanes(const Frames& frames, Index order, double* out);
template <simd::Target>
void compute_band_lanes(const Frames& frames, const Filters& bank, double* out);

// A row-major matrix with `count` columns. kPadding values past its end must be readable.
struct StridedMatrix {
  static constexpr Index kPadding = 8;
  const double* values;
  Index rows, count, stride;
};

// Writes one row per rank with each column's order statistic. Ranks are clamped to `rows` - 1.
template <simd::Target>
void compute_rank_lanes(StridedMatrix matrix, const Index* ranks, Index rank_count, double* out);

}  // namespace pylsaspk::spectra
