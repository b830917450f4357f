#include "spectra/powers.hpp"

#include <algorithm>
#include <stdexcept>

namespace pylsaspk::spectra {
namespace {

// Columns 0 and 1 of a row hold the frame's total energy and its voice-band energy.
constexpr Index kFirstBand = 2;

}  // namespace

BandPowers::BandPowers(std::vector<double> samples, const Analyzer& analyzer)
    : columns_(kFirstBand + analyzer.bands()) {
  const Index length = std::ssize(analyzer.window);
  if (length < 1 || analyzer.shift < 1 || analyzer.bands() < 1 || !(analyzer.shift_seconds > 0)) {
    throw std::invalid_argument("window length, shift and band count must be positive");
  }
  samples.resize(std::max(std::ssize(samples), length));
  const Index count = 1 + (std::ssize(samples) - length) / analyzer.shift;
  rows_.resize(count * columns_ + StridedMatrix::kPadding);
  analyzer.filters.apply({samples.data(), analyzer.window.data(), length, analyzer.shift, count,
                          analyzer.pre_emphasis},
                         rows_.data());
  for (Index t = 0; t < count; ++t)
    voice_band_energies_.push_back(rows_[t * columns_ + kFirstBand - 1]);
}

std::span<const double> BandPowers::bands(Index frame) const {
  const Index row = std::min(frame, frames() - 1) * columns_;
  return std::span(rows_).subspan(row + kFirstBand, columns_ - kFirstBand);
}

void BandPowers::sum_adjacent_frames() {
  if (frames() == 1) return;
  voice_band_energies_.pop_back();
  for (Index index = 0; index < frames() * columns_; ++index)
    rows_[index] += rows_[index + columns_];
}

std::vector<double> BandPowers::compute_mean(std::span<const Index> frames) const {
  std::vector<double> means(columns_ - kFirstBand);
  for (const Index frame : frames) {
    std::ranges::transform(means, bands(frame), means.begin(), std::plus());
  }
  for (double& mean : means) mean /= frames.size();
  return means;
}

std::vector<std::vector<double>> BandPowers::compute_order_statistics(
    std::span<const Index> ranks) const {
  const Index count = columns_ - kFirstBand;
  std::vector<double> statistics(count * ranks.size());
  const StridedMatrix matrix{rows_.data() + kFirstBand, frames(), count, columns_};
  simd::dispatch([&](auto target) {
    compute_rank_lanes<target()>(matrix, ranks.data(), std::ssize(ranks), statistics.data());
  });
  std::vector<std::vector<double>> spectra;
  for (auto row = statistics.begin(); row < statistics.end(); row += count)
    spectra.emplace_back(row, row + count);
  return spectra;
}

}  // namespace pylsaspk::spectra
