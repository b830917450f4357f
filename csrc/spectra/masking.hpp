// Distances between time-aligned power spectra, after masking both with the test's noise.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::spectra {

constexpr int kBands = 48;
constexpr int kCepstra = 16;

struct MaskingOptions {
  const float* basis;      // (kBands, kCepstra): liftered DCT of a log spectrum.
  float noise_factor;      // Multiplies the test's noise-to-speech ratio in each band.
  float min_mask_ratio;    // Added to that product to give the band's mask ratio.
  float norm_regularizer;  // Added to a frame's squared norm in length normalization.
};

// Concatenated recordings, as in a Ragged. All powers are positive.
struct Spectrograms {
  const float* frames;  // (frames, features): the features used for alignment.
  const float* powers;  // (frames, kBands)
  const float* noise;   // (recordings, kBands)
  const std::int64_t* offsets;
  std::int64_t features;
};

// Trial k compares template i[k] with test j[k]. `paths` concatenates the trials' paths, each with
// one test frame index per template frame.
struct AlignedTrials {
  const std::int64_t *i, *j, *paths;
  std::int64_t count;
};

// The fields are documented in kernels/acoustic/masking.py.
struct SpectralDistances {
  float cost_reduction, shape_distance, mean_distance, slope_distance;
};

template <simd::Target>
void compare_masked(const Spectrograms& templates, const Spectrograms& tests,
                    const AlignedTrials& trials, const MaskingOptions& masking,
                    SpectralDistances* out);

}  // namespace pylsaspk::spectra
