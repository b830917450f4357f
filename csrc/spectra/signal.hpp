// Trimming and rescaling of a waveform before framing.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "spectra/endpoints.hpp"

namespace pylsaspk::spectra {

using Samples = std::variant<std::span<const float>, std::span<const double>>;

// A range of a recording's samples, peak-normalized if their powers could overflow or underflow.
struct Signal {
  std::vector<double> samples;
  Index start;  // Index of the first sample in the recording.

  // The rule `none` keeps all samples. Other rules trim leading and trailing zeros. `floor` and
  // `speech` also align the frame grid with the signal's centroid, so the frames do not depend on
  // the length of the surrounding silence.
  Signal(Samples recording, Endpoints rule, Index shift);
};

}  // namespace pylsaspk::spectra
