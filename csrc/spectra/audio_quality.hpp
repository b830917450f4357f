// Quality measures of recordings: the amount of speech and its audibility above the noise.
#pragma once

#include "spectra/powers.hpp"
#include "spectra/signal.hpp"

namespace pylsaspk::spectra {

// One entry per recording, invariant to gain and to leading and trailing digital silence. A
// recording without speech has zeros and no frames.
struct AudioQuality {
  std::vector<Index> speech_frame_counts;   // excluding silence, pauses and clicks
  std::vector<double> band_audibility;      // mean over bands of SNR / 30 dB, clipped to [0, 1]
  std::vector<Index> active_sample_counts;  // first to last non-zero sample
  std::vector<double> powers;               // [frame][band], first to last speech frame; positive
  std::vector<Index> offsets{0};            // first frame of each recording, then the total

  void add(Samples recording, const Analyzer& analyzer);
};

}  // namespace pylsaspk::spectra
