#include "spectra/masking.hpp"

#include "simd/buffer.hpp"
#include "simd/operations.hpp"

namespace pylsaspk::spectra {
namespace {

using Lanes = simd::Vector<float>;
constexpr int kLanes = simd::kLanes<float>;
constexpr int kBandVectors = kBands / kLanes, kCepstrumVectors = kCepstra / kLanes;
using Spectrum = Lanes[kBandVectors];
using Cepstrum = Lanes[kCepstrumVectors];
// Frames that share each load of the basis.
constexpr int kBlock = 8 / kCepstrumVectors;

// Floor on a band's speech power relative to its noise power, which keeps their ratio finite.
constexpr float kMinSpeechToNoise = 0.1f;

inline Lanes maximum(Lanes a, Lanes b) { return a > b ? a : b; }

inline float sum_lanes(Lanes values) {
  return simd::fold(values, [](Lanes a, Lanes b) { return a + b; });
}

// Natural logarithm of positive normal numbers, accurate to about 1e-7.
inline Lanes compute_log(Lanes x) {
  using Bits = simd::Vector<int32_t>;
  constexpr int32_t kSqrtHalfBits = 0x3f3504f3;
  const Bits exponent = (Bits(x) - kSqrtHalfBits) >> 23;
  const Lanes mantissa = Lanes(Bits(x) - exponent * (1 << 23));
  const Lanes t = (mantissa - 1) / (mantissa + 1), u = t * t;
  return __builtin_convertvector(exponent, Lanes) * 0.69314718f +
         t * (2 + u * (2.f / 3 + u * (2.f / 5 + u * (2.f / 7))));
}

float compute_euclidean_distance(const float* x, const float* y, int64_t count) {
  Lanes squares{};
  int64_t k = 0;
  for (; k + kLanes <= count; k += kLanes) {
    const Lanes difference = simd::load(x + k) - simd::load(y + k);
    squares += difference * difference;
  }
  float sum = sum_lanes(squares);
  for (; k < count; ++k) sum += (x[k] - y[k]) * (x[k] - y[k]);
  return __builtin_sqrtf(sum);
}

// The template's or the test's spectra in one trial, on the template's time axis.
class AlignedSpectra {
 public:
  Spectrum speech;       // Mean power minus noise power.
  Spectrum noise_ratio;  // Noise power divided by `speech`.
  Spectrum mean_log;     // Weighted mean log power, set by `apply_mask`.
  Spectrum* spectra;     // Powers; mean-subtracted log powers after `apply_mask`.

  void read(const Spectrograms& source, int64_t recording, int64_t count, auto get_frame_index) {
    count_ = count;
    const int64_t padded = simd::round_up(count, kBlock);
    spectra = spectra_.reserve(padded);
    std::memset(spectra + count, 0, (padded - count) * sizeof(Spectrum));
    Spectrum sum = {};
    for (int64_t t = 0; t < count; ++t) {
      const float* powers =
          source.powers + (source.offsets[recording] + get_frame_index(t)) * kBands;
      for (int v = 0; v < kBandVectors; ++v)
        sum[v] += spectra[t][v] = simd::load(powers + v * kLanes);
    }
    for (int v = 0; v < kBandVectors; ++v) {
      const Lanes noise = simd::load(source.noise + recording * kBands + v * kLanes);
      speech[v] = maximum(sum[v] / float(count) - noise, kMinSpeechToNoise * noise);
      noise_ratio[v] = noise / speech[v];
    }
  }

  // Adds power to each band until its noise is `ratio` times its speech power, then takes
  // logarithms and subtracts their weighted mean. The frame `weights` sum to 1.
  void apply_mask(const Spectrum& ratio, float min_ratio, const float* weights) {
    for (int v = 0; v < kBandVectors; ++v) {
      const Lanes added =
          speech[v] * maximum(ratio[v] - noise_ratio[v], simd::broadcast(min_ratio));
      Lanes mean{};
      for (int64_t t = 0; t < count_; ++t) {
        mean += weights[t] * (spectra[t][v] = compute_log(spectra[t][v] + added));
      }
      for (int64_t t = 0; t < count_; ++t) spectra[t][v] -= mean;
      mean_log[v] = mean;
    }
  }

  const Cepstrum* compute_cepstra(const float* basis) {
    Cepstrum* const rows = cepstra_.reserve(simd::round_up(count_, kBlock));
    for (int64_t first = 0; first < count_; first += kBlock) {
      const float* logs = reinterpret_cast<const float*>(spectra + first);
      Cepstrum sums[kBlock] = {};
      for (int b = 0; b < kBands; ++b) {
#pragma GCC unroll 8
        for (int k = 0; k < kBlock * kCepstrumVectors; ++k) {
          const int t = k / kCepstrumVectors, v = k % kCepstrumVectors;
          sums[t][v] += logs[t * kBands + b] * simd::load(basis + b * kCepstra + v * kLanes);
        }
      }
#pragma GCC unroll 8
      for (int k = 0; k < kBlock * kCepstrumVectors; ++k) {
        const int t = k / kCepstrumVectors, v = k % kCepstrumVectors;
        rows[first + t][v] = sums[t][v];
      }
    }
    return rows;
  }

 private:
  int64_t count_;
  simd::Buffer<Spectrum> spectra_;
  simd::Buffer<Cepstrum> cepstra_;
};

// Weights each template frame by its summed band audibility, power / (power + noise), where the
// noise is `ratio` times the band's speech power. The weights sum to 1.
void compute_frame_weights(const AlignedSpectra& model, const Spectrum& ratio, int64_t count,
                           float* weights) {
  float total = 0;
  for (int64_t t = 0; t < count; ++t) {
    Lanes audibility{};
    for (int v = 0; v < kBandVectors; ++v) {
      audibility += model.spectra[t][v] / (model.spectra[t][v] + model.speech[v] * ratio[v]);
    }
    total += weights[t] = sum_lanes(audibility);
  }
  for (int64_t t = 0; t < count; ++t) weights[t] /= total;
}

// Returns the weighted mean distance between length-normalized frames of cepstra and deltas.
float compute_shape_distance(const Cepstrum* x, const Cepstrum* y, const float* weights,
                             int64_t count, float norm_regularizer) {
  float total = 0;
  for (int64_t t = 0; t < count; ++t) {
    const int64_t previous = simd::greater(t - 1, 0), next = simd::lesser(t + 1, count - 1);
    Lanes xx{}, yy{}, xy{};
    for (int v = 0; v < kCepstrumVectors; ++v) {
      const Lanes dx = x[next][v] - x[previous][v], dy = y[next][v] - y[previous][v];
      xx += x[t][v] * x[t][v] + dx * dx;
      yy += y[t][v] * y[t][v] + dy * dy;
      xy += x[t][v] * y[t][v] + dx * dy;
    }
    const float cosine = sum_lanes(xy) / __builtin_sqrtf((sum_lanes(xx) + norm_regularizer) *
                                                         (sum_lanes(yy) + norm_regularizer));
    total += weights[t] * __builtin_sqrtf(__builtin_fabsf(2 - 2 * cosine));
  }
  return total;
}

void compare_mean_spectra(const AlignedSpectra& model, const AlignedSpectra& test,
                          const Spectrum& mask, SpectralDistances& out) {
  // One extra band of zero weight lets the slope loop read band b + 1 for every b.
  float weights[kBands + 1] = {}, offsets[kBands + 1] = {};
  Lanes weight_sum{}, offset_sum{};
  for (int v = 0; v < kBandVectors; ++v) {
    const Lanes weight = 1 / (1 + 2 * mask[v]), offset = test.mean_log[v] - model.mean_log[v];
    simd::store(weights + v * kLanes, weight);
    simd::store(offsets + v * kLanes, offset);
    weight_sum += weight;
    offset_sum += weight * offset;
  }
  const float level = sum_lanes(offset_sum) / sum_lanes(weight_sum);
  Lanes mean_distance{}, slope_distance{}, pair_sum{};
  for (int b = 0; b < kBands; b += kLanes) {
    const Lanes weight = simd::load(weights + b), offset = simd::load(offsets + b);
    const Lanes pair_weight = weight * simd::load(weights + b + 1);
    mean_distance += weight * simd::absolute(offset - level);
    slope_distance += pair_weight * simd::absolute(simd::load(offsets + b + 1) - offset);
    pair_sum += pair_weight;
  }
  out.mean_distance = sum_lanes(mean_distance) / sum_lanes(weight_sum);
  out.slope_distance = sum_lanes(slope_distance) / sum_lanes(pair_sum);
}

}  // namespace

template <>
void compare_masked<simd::kTarget>(const Spectrograms& templates, const Spectrograms& tests,
                                   const AlignedTrials& trials, const MaskingOptions& masking,
                                   SpectralDistances* out) {
  AlignedSpectra model, test;
  simd::Buffer<float> buffer;
  const int64_t* path = trials.paths;
  for (int64_t k = 0; k < trials.count; ++k) {
    const int64_t i = trials.i[k], j = trials.j[k], features = tests.features;
    const int64_t count = templates.offsets[i + 1] - templates.offsets[i];
    model.read(templates, i, count, [](int64_t t) { return t; });
    test.read(tests, j, count, [&](int64_t t) { return path[t]; });

    Spectrum noise, mask;
    for (int v = 0; v < kBandVectors; ++v) {
      noise[v] = masking.noise_factor * test.noise_ratio[v];
      mask[v] = masking.min_mask_ratio + noise[v];
    }
    float* const weights = buffer.reserve(count);
    compute_frame_weights(model, noise, count, weights);
    model.apply_mask(mask, masking.min_mask_ratio, weights);
    test.apply_mask(mask, masking.min_mask_ratio, weights);

    float cost_reduction = 0;
    for (int64_t t = 0; t < count; ++t) {
      const float* x = tests.frames + (tests.offsets[j] + path[t]) * features;
      const float* y = templates.frames + (templates.offsets[i] + t) * features;
      cost_reduction += (1.f / count - weights[t]) * compute_euclidean_distance(x, y, features);
    }
    out[k].cost_reduction = cost_reduction;
    out[k].shape_distance = compute_shape_distance(test.compute_cepstra(masking.basis),
                                                   model.compute_cepstra(masking.basis), weights,
                                                   count, masking.norm_regularizer);
    compare_mean_spectra(model, test, mask, out[k]);
    path += count;
  }
}

}  // namespace pylsaspk::spectra
