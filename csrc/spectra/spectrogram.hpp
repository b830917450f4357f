// Mel spectra of the speech frames of recordings, and an estimate of each noise spectrum.
#pragma once

#include <cstdint>

#include "spectra/powers.hpp"
#include "spectra/signal.hpp"

namespace pylsaspk::spectra {

// A frame averages two adjacent windows, so the frame step is twice the window shift. Powers are
// relative to the mean power of the recording's strongest band.
struct SpeechSpectra {
  std::vector<float> powers;  // [frame][band]
  std::vector<float> noise;   // [recording][band]
  // 0 for margin frames that are kept only because noise may mask speech in them.
  std::vector<std::uint8_t> speech_mask;
  std::vector<Index> starts;      // each frame's first sample
  std::vector<Index> offsets{0};  // first frame of each recording, then the total

  void add(Samples recording, const Analyzer& analyzer, Endpoints rule);
};

}  // namespace pylsaspk::spectra
