#include "spectra/audio_quality.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pylsaspk::spectra {
namespace {

// The noise power is floored 60 dB below the strongest band, so an empty band has no audibility.
constexpr double kDynamicRange = 1e-6;
// As in the speech intelligibility index, a band's audibility saturates at this SNR.
constexpr double kFullAudibilitySnrDb = 30;

void remove_mean(std::vector<double>& samples) {
  if (samples.empty()) return;
  // A constant signal must become exact zeros, which subtracting its rounded mean may not give.
  const bool constant = std::ranges::adjacent_find(samples, std::not_equal_to()) == samples.end();
  const double sum = std::reduce(samples.begin(), samples.end());
  const double mean = constant ? samples[0] : sum / samples.size();
  for (double& sample : samples) sample -= mean;
}

}  // namespace

void AudioQuality::add(Samples recording, const Analyzer& analyzer) {
  Signal signal(recording, Endpoints::peak, analyzer.shift);
  const Index length = std::ssize(signal.samples);
  remove_mean(signal.samples);
  const BandPowers frames(std::move(signal.samples), analyzer);
  const auto speech = detect_speech_frames(frames.voice_band_energies(), analyzer.shift_seconds);
  speech_frame_counts.push_back(std::ssize(speech));
  active_sample_counts.push_back(speech.empty() ? 0 : length);
  band_audibility.push_back(0);
  if (!speech.empty()) {
    const Index noise_ranks[] = {Index(kNoiseQuantile * frames.frames())};
    const std::vector<double> speech_power = frames.compute_mean(speech),
                              noise = frames.compute_order_statistics(noise_ranks)[0];
    const double floor = std::ranges::max(speech_power) * kDynamicRange;
    for (size_t band = 0; band < speech_power.size(); ++band) {
      const double decibels = 10 * std::log10(speech_power[band] / std::max(noise[band], floor));
      band_audibility.back() +=
          std::clamp(decibels / kFullAudibilitySnrDb, 0.0, 1.0) / speech_power.size();
    }
    for (Index t = speech.front(); t <= speech.back(); ++t) {
      for (const double power : frames.bands(t)) powers.push_back(power + floor);
    }
  }
  offsets.push_back(std::ssize(powers) / analyzer.bands());
}

}  // namespace pylsaspk::spectra
