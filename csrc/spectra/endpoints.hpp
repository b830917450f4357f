// Energy-based voice activity detection and endpointing.
#pragma once

#include <span>
#include <vector>

#include "spectra/spectra.hpp"

namespace pylsaspk::spectra {

// `peak` trims leading and trailing frames more than 30 dB below the maximum (Clemins, Ewalt and
// Johnson); `floor` also trims stationary noise and clicks; `speech` also drops internal pauses;
// `none` keeps every frame.
enum class Endpoints { peak, floor, speech, none };

// Returns the ascending indices of the speech frames, excluding isolated clicks.
std::vector<Index> detect_speech_frames(std::span<const double> energies, double shift_seconds);

// Returns the indices of the frames that `rule` keeps, or of all frames if there is no speech.
std::vector<Index> select_frames(std::span<const double> energies, Endpoints rule,
                                 double shift_seconds);

}  // namespace pylsaspk::spectra
