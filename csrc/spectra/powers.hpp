// Filterbank powers of a recording's frames, for voice activity detection and noise estimation.
#pragma once

#include <span>
#include <vector>

#include "spectra/spectra.hpp"

namespace pylsaspk::spectra {

// A band's noise power is estimated from this quantile of its power over all frames.
constexpr double kNoiseQuantile = 0.1;

struct Analyzer {
  std::vector<double> window;
  Index shift;
  double shift_seconds, pre_emphasis;
  // Filter 0 is the voice band, used for voice activity detection. The others are the output bands.
  FilterBank filters;

  Index bands() const { return filters.count() - 1; }
};

class BandPowers {
 public:
  // A signal shorter than the window is zero-padded to one frame.
  BandPowers(std::vector<double> samples, const Analyzer& analyzer);

  Index frames() const { return std::ssize(voice_band_energies_); }
  std::span<const double> voice_band_energies() const { return voice_band_energies_; }
  // An index past the end returns the last frame.
  std::span<const double> bands(Index frame) const;

  // Replaces frame t by the sum of frames t and t + 1. A single frame is left unchanged.
  void sum_adjacent_frames();
  // Returns each band's mean power over the given frame indices.
  std::vector<double> compute_mean(std::span<const Index> frames) const;
  // Returns each band's order statistics as [rank][band]. Rank 0 is the minimum.
  std::vector<std::vector<double>> compute_order_statistics(std::span<const Index> ranks) const;

 private:
  Index columns_;
  std::vector<double> rows_, voice_band_energies_;
};

}  // namespace pylsaspk::spectra
