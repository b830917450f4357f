#include "spectra/spectrogram.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace pylsaspk::spectra {
namespace {

// Pauses are shortened to this many windows, because the DTW step pattern can at most halve them.
constexpr Index kMaxPauseWindows = 20;
// Windows kept beyond each endpoint, to include weak onsets and decays.
constexpr Index kMarginWindows = 4;
// Additional margin in windows, multiplied by the mean over bands of noise / (noise + speech).
constexpr Index kNoiseMarginWindows = 80;
// Powers are floored 50 dB below the mean of the strongest band, so an empty band counts as noise.
constexpr double kDynamicRange = 1e-5;
// Ratio of the mean power of stationary noise to its kNoiseQuantile quantile.
constexpr double kQuantileToMean = 1.7;
// In stationary noise, that quantile is at least this fraction of the 2 * kNoiseQuantile quantile.
constexpr double kStationaryQuantileRatio = 0.62;

using Spectrum = std::vector<double>;

double average_over_bands(const Spectrum& a, const Spectrum& b, auto term) {
  double sum = 0;
  for (size_t band = 0; band < a.size(); ++band) sum += term(a[band], b[band]);
  return sum / a.size();
}

double divide_safely(double numerator, double denominator) {
  return numerator / (denominator + std::numeric_limits<double>::min());
}

// Quantile-based noise estimate. It is scaled down if the low-energy frames are not stationary, as
// in a tightly trimmed word that has no noise-only frames.
Spectrum estimate_noise(const BandPowers& powers) {
  const Index noise_rank = kNoiseQuantile * powers.frames(),
              ranks[] = {noise_rank, 2 * noise_rank + 1};
  auto levels = powers.compute_order_statistics(ranks);
  const double quantile_ratio = average_over_bands(levels[0], levels[1], divide_safely);
  const double factor =
      kQuantileToMean * std::pow(std::min(1.0, quantile_ratio / kStationaryQuantileRatio), 3);
  for (double& power : levels[0]) power *= factor;
  return levels[0];
}

// Calls visit(window_index, is_speech) for every second window near the `speech` windows.
// `is_speech` is false for a window that is included only because of `noise_margin`.
void visit_windows_near_speech(const std::vector<Index>& speech, Index count, Index noise_margin,
                               auto visit) {
  const Index first = speech.front() - kMarginWindows, last = speech.back() + kMarginWindows;
  auto nearest = speech.begin();
  for (Index t = std::max(first - noise_margin, first & 1);
       t <= std::min(last + noise_margin, count - 1); t += 2) {
    while (nearest + 1 < speech.end() && nearest[1] - t < t - nearest[0]) ++nearest;
    const Index excess_distance = std::abs(*nearest - t) - kMaxPauseWindows / 2;
    if (excess_distance <= noise_margin) visit(t, excess_distance <= 0 && first <= t && t <= last);
  }
}

}  // namespace

void SpeechSpectra::add(Samples recording, const Analyzer& analyzer, Endpoints rule) {
  Signal signal(recording, rule, analyzer.shift);
  BandPowers windows(std::move(signal.samples), analyzer);
  const Index count = windows.frames();
  const bool keeps_margins = rule == Endpoints::floor;
  const auto speech =
      select_frames(windows.voice_band_energies(), keeps_margins ? Endpoints::speech : rule,
                    analyzer.shift_seconds);
  windows.sum_adjacent_frames();
  const Spectrum noise_power = estimate_noise(windows), speech_power = windows.compute_mean(speech);
  const double peak = std::ranges::max(speech_power);
  const auto append = [&](std::span<const double> spectrum, std::vector<float>& destination) {
    for (const double power : spectrum)
      destination.push_back(power / (peak ? peak : 1) + kDynamicRange);
  };
  const auto append_window = [&](Index window, bool is_speech) {
    append(windows.bands(window), powers);
    speech_mask.push_back(is_speech);
    starts.push_back(signal.start + analyzer.shift * window);
  };

  append(noise_power, noise);
  if (keeps_margins) {
    const double noise_fraction = average_over_bands(
        noise_power, speech_power, [](double a, double b) { return divide_safely(a, a + b); });
    visit_windows_near_speech(
        speech, count, 2 * std::lrint(noise_fraction * kNoiseMarginWindows / 2), append_window);
  } else {
    for (size_t k = 0; k < speech.size(); k += 2) append_window(speech[k], true);
  }
  offsets.push_back(speech_mask.size());
}

}  // namespace pylsaspk::spectra
