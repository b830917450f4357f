#include "spectra/endpoints.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <vector>

namespace pylsaspk::spectra {
namespace {

using Energies = std::span<const double>;

// Speech frames are within 30 dB of the peak.
constexpr double kSpeechRange = 1e-3;
// The threshold is kNoiseMarginDb above the noise floor, and at most kMaxFloorThresholdDb relative
// to the peak.
constexpr double kNoiseMarginDb = 5, kMaxFloorThresholdDb = -12;
// The lowest-energy frames, excluding digital silence, count as a noise floor if they last
// kFloorSeconds, make up kFloorFraction of the frames and lie within kFloorRangeDb. The decay of a
// tightly trimmed word fails this test.
constexpr double kFloorSeconds = 0.15, kFloorFraction = 0.2, kFloorRangeDb = 4;
constexpr double kDigitalSilence = 1e-9;
// The first or last kStationarySeconds count as stationary noise if their energies lie within
// kStationaryRangeDb and below kMaxNoiseDb relative to the peak.
constexpr double kStationarySeconds = 0.3, kStationaryRangeDb = 7, kMaxNoiseDb = -8;
// Frames to skip at the edge of the signal, because they overlap the adjacent silence.
constexpr Index kOnsetFrames = 3;
// A run shorter than kBurstSeconds is a click, unless it is within kClosureSeconds (the closure of
// a stop consonant) of a longer run.
constexpr double kBurstSeconds = 0.07, kClosureSeconds = 0.12;

double db_to_ratio(double decibels) { return std::pow(10.0, decibels / 10); }

Index count_frames(double seconds, double shift_seconds) {
  return std::lrint(seconds / shift_seconds);
}

// Returns the highest energy that `frames` consecutive frames all reach.
double find_sustained_peak(Energies energies, Index frames) {
  double peak = 0;
  for (Index first = 0; first + frames <= std::ssize(energies); ++first) {
    peak = std::max(peak, std::ranges::min(energies.subspan(first, frames)));
  }
  return peak;
}

// Returns the minimum energy of a speech frame, which is above both the noise floor and any
// stationary noise at either end. The latter matters if the noise around a phrase is louder than in
// its pauses.
double estimate_threshold(Energies energies, double peak, double shift_seconds) {
  std::vector<double> nonsilent;
  std::ranges::copy_if(energies, std::back_inserter(nonsilent),
                       [&](double energy) { return energy > peak * kDigitalSilence; });
  const Index count = std::ssize(nonsilent);
  double threshold = peak * kSpeechRange;
  const auto raise_threshold = [&](double noise, double max_db) {
    const double candidate =
        std::min(noise * db_to_ratio(kNoiseMarginDb), peak * db_to_ratio(max_db));
    threshold = std::max(threshold, candidate);
  };

  const Index edge_frames = count_frames(kStationarySeconds, shift_seconds);
  if (edge_frames > kOnsetFrames && count > edge_frames) {
    for (const Index first : {kOnsetFrames, count - edge_frames}) {
      const auto end = Energies(nonsilent).subspan(first, edge_frames - kOnsetFrames);
      const auto [min_energy, max_energy] = std::ranges::minmax(end);
      if (max_energy <
          std::min(min_energy * db_to_ratio(kStationaryRangeDb), peak * db_to_ratio(kMaxNoiseDb))) {
        raise_threshold(std::accumulate(end.begin(), end.end(), 0.0) / end.size(), kMaxNoiseDb);
      }
    }
  }
  const Index floor_frames =
      std::max(count_frames(kFloorSeconds, shift_seconds), Index(kFloorFraction * count));
  if (floor_frames < count) {
    std::ranges::sort(nonsilent);
    if (nonsilent[floor_frames] < nonsilent[floor_frames / 4] * db_to_ratio(kFloorRangeDb)) {
      raise_threshold(nonsilent[floor_frames / 2], kMaxFloorThresholdDb);
    }
  }
  return threshold;
}

struct Run {
  Index start, stop;
};

std::vector<Run> find_runs_above(double threshold, Energies energies) {
  std::vector<Run> runs;
  for (Index t = 0; t < std::ssize(energies); ++t) {
    if (energies[t] < threshold) continue;
    if (runs.empty() || runs.back().stop < t) runs.push_back({t, t});
    ++runs.back().stop;
  }
  return runs;
}

}  // namespace

std::vector<Index> detect_speech_frames(Energies energies, double shift_seconds) {
  const Index count = std::ssize(energies);
  if (!count) return {};
  const Index min_run_frames =
      std::clamp(count_frames(kBurstSeconds, shift_seconds), Index(1), count);
  const double peak = find_sustained_peak(energies, min_run_frames);
  if (!peak) return {};
  const auto runs = find_runs_above(estimate_threshold(energies, peak, shift_seconds), energies);
  const Index max_gap_frames = count_frames(kClosureSeconds, shift_seconds);
  std::vector<char> is_near_long_run(count);
  const auto flags = is_near_long_run.begin();
  for (const auto [start, stop] : runs) {
    if (stop - start < min_run_frames) continue;
    std::fill(flags + std::max(Index(0), start - max_gap_frames),
              flags + std::min(count, stop + max_gap_frames), 1);
  }
  std::vector<Index> speech;
  for (const auto [start, stop] : runs) {
    if (!std::count(flags + start, flags + stop, 1)) continue;
    for (Index t = start; t < stop; ++t) speech.push_back(t);
  }
  return speech;
}

std::vector<Index> select_frames(Energies energies, Endpoints rule, double shift_seconds) {
  Run range = {0, std::ssize(energies)};
  if (rule == Endpoints::peak && range.stop) {
    const auto runs = find_runs_above(std::ranges::max(energies) * kSpeechRange, energies);
    if (!runs.empty()) range = {runs.front().start, runs.back().stop};
  } else if (rule != Endpoints::none) {
    const auto speech = detect_speech_frames(energies, shift_seconds);
    if (!speech.empty() && rule == Endpoints::speech) return speech;
    if (!speech.empty()) range = {speech.front(), speech.back() + 1};
  }
  std::vector<Index> frames(range.stop - range.start);
  std::iota(frames.begin(), frames.end(), range.start);
  return frames;
}

}  // namespace pylsaspk::spectra
