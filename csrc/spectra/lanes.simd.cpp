#include <utility>

#include "simd/buffer.hpp"
#include "simd/vector.hpp"
#include "spectra/spectra.hpp"

namespace pylsaspk::spectra {
namespace {

using Lanes = simd::Vector<double>;
constexpr int kLanes = simd::kLanes<double>;

// The recursion stops at a prediction gain of 100 dB, beyond which it would fit rounding errors.
constexpr double kMinPredictionError = 1e-10;

// Consecutive frames from `first`, one per SIMD lane. Unused lanes repeat the last frame.
class FrameGroup {
 public:
  FrameGroup(const Frames& frames, Index first)
      : frames_(frames),
        first_(first),
        active_lanes_(frames.count - first < kLanes ? frames.count - first : kLanes) {}

  void read(Lanes* frame) const {
    const double* starts[kLanes];
    Lanes previous{};
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index start =
          (first_ + (lane < active_lanes_ ? lane : active_lanes_ - 1)) * frames_.shift;
      starts[lane] = frames_.samples + start;
      previous[lane] = start ? starts[lane][-1] : 0;
    }
    const Frames frames = frames_;
    for (Index k = 0; k < frames.length; ++k) {
      const Lanes sample = gather(starts, k, std::make_index_sequence<kLanes>{});
      frame[k] = frames.window[k] * (sample - frames.pre_emphasis * previous);
      previous = sample;
    }
  }

  void write(Lanes values, Index column, Index columns, double* out) const {
    for (int lane = 0; lane < active_lanes_; ++lane)
      out[(first_ + lane) * columns + column] = values[lane];
  }

 private:
  template <std::size_t... Lane>
  static Lanes gather(const double* const* starts, Index k, std::index_sequence<Lane...>) {
    return Lanes{starts[Lane][k]...};
  }

  const Frames& frames_;
  Index first_, active_lanes_;
};

Lanes dot(const Lanes* x, const Lanes* y, Index count) {
  Lanes sums[4] = {};
  Index k = 0;
  for (; k + 4 <= count; k += 4) {
    for (int part = 0; part < 4; ++part) sums[part] += x[k + part] * y[k + part];
  }
  for (; k < count; ++k) sums[0] += x[k] * y[k];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Levinson-Durbin: a[1..order] such that the sum of a[k] x[n - k] best predicts x[n].
void solve_predictor(const Lanes* autocorrelation, Index order, Lanes* a) {
  const Lanes min_error = autocorrelation[0] * kMinPredictionError;
  Lanes error = autocorrelation[0];
  for (Index m = 1; m <= order; ++m) {
    Lanes residual = autocorrelation[m];
    for (Index k = 1; k < m; ++k) residual -= a[k] * autocorrelation[m - k];
    const Lanes ratio = residual / error;
    const auto stable = (error > min_error) & (ratio * ratio < 1);
    const Lanes reflection = stable ? ratio : Lanes{};
    for (Index low = 1, high = m - 1; low <= high; ++low, --high) {
      const Lanes low_value = a[low], high_value = a[high];
      a[low] = low_value - reflection * high_value;
      a[high] = high_value - reflection * low_value;
    }
    a[m] = reflection;
    error -= error * reflection * reflection;
  }
}

void convert_predictor_to_cepstra(const Lanes* a, Index order, Lanes* cepstra) {
  for (Index m = 1; m <= order; ++m) {
    Lanes sum{};
    for (Index k = 1; k < m; ++k) sum += static_cast<double>(k) * cepstra[k] * a[m - k];
    cepstra[m] = a[m] + sum / static_cast<double>(m);
  }
}

// One pass of a Stockham FFT over complex values stored as (real, imaginary) pairs: `stride`
// interleaved transforms of `size` points become twice as many of half the size.
void apply_butterflies(const Lanes* from, Index size, Index stride, const Filters& bank,
                       Lanes* to) {
  for (Index k = 0; k < size / 2; ++k) {
    const double cosine = bank.cosines[2 * k * stride], sine = bank.sines[2 * k * stride];
    const Lanes *a = from + 2 * k * stride, *b = a + size * stride;
    Lanes *sum = to + 4 * k * stride, *twiddled = sum + 2 * stride;
    for (Index q = 0; q < 2 * stride; q += 2) {
      const Lanes a_re = a[q], a_im = a[q + 1], b_re = b[q], b_im = b[q + 1];
      sum[q] = a_re + b_re;
      sum[q + 1] = a_im + b_im;
      twiddled[q] = (a_re - b_re) * cosine + (a_im - b_im) * sine;
      twiddled[q + 1] = (a_im - b_im) * cosine - (a_re - b_re) * sine;
    }
  }
}

// Computes the power spectrum of a real frame with a complex FFT of half its size, packing even
// samples as real parts and odd samples as imaginary parts. Overwrites both buffers and returns the
// one that holds the result.
const Lanes* compute_power_spectrum(Lanes* frame, Lanes* scratch, const Filters& bank) {
  const Index half = bank.fft_size / 2;
  for (Index stride = 1; stride < half; stride *= 2) {
    apply_butterflies(frame, half / stride, stride, bank, scratch);
    Lanes* const result = scratch;
    scratch = frame;
    frame = result;
  }
  for (Index k = 0; k <= half; ++k) {
    const Lanes *z = frame + 2 * (k & (half - 1)), *mirror = frame + 2 * ((half - k) & (half - 1));
    const Lanes odd_re = z[1] + mirror[1], odd_im = mirror[0] - z[0];
    const Lanes re = z[0] + mirror[0] + odd_re * bank.cosines[k] + odd_im * bank.sines[k];
    const Lanes im = z[1] - mirror[1] + odd_im * bank.cosines[k] - odd_re * bank.sines[k];
    scratch[k] = 0.25 * (re * re + im * im);
  }
  return scratch;
}

// Batcher's merge-exchange sort. Its comparisons are data-independent, so all lanes sort at once.
void sort_lanes(Lanes* values, Index count) {
  Index top = 1;
  while (2 * top < count) top *= 2;
  for (Index run = top; run > 0; run /= 2) {
    for (Index gap = run, reach = top, first = 0; gap > 0; gap = reach - run, reach /= 2) {
      for (; first + gap < count; first += 2 * run) {
        for (Index k = first; k < first + run && k + gap < count; ++k) {
          const Lanes a = values[k], b = values[k + gap];
          values[k] = a < b ? a : b;
          values[k + gap] = a < b ? b : a;
        }
      }
      first = run;
    }
  }
}

}  // namespace

template <>
void compute_lpc_lanes<simd::kTarget>(const Frames& frames, Index order, double* out) {
  simd::Buffer<Lanes> buffer;
  Lanes* const frame = buffer.reserve(frames.length + 3 * (order + 1));
  Lanes* const autocorrelation = frame + frames.length;
  Lanes* const predictor = autocorrelation + order + 1;
  Lanes* const cepstra = predictor + order + 1;
  for (Index first = 0; first < frames.count; first += kLanes) {
    const FrameGroup group(frames, first);
    group.read(frame);
    for (Index lag = 0; lag <= order; ++lag) {
      autocorrelation[lag] = dot(frame, frame + lag, frames.length - lag);
    }
    solve_predictor(autocorrelation, order, predictor);
    convert_predictor_to_cepstra(predictor, order, cepstra);
    group.write(autocorrelation[0], 0, order + 1, out);
    for (Index m = 1; m <= order; ++m) group.write(cepstra[m], m, order + 1, out);
  }
}

template <>
void compute_band_lanes<simd::kTarget>(const Frames& frames, const Filters& bank, double* out) {
  simd::Buffer<Lanes> buffer;
  Lanes* const frame = buffer.reserve(2 * bank.fft_size);
  for (Index first = 0; first < frames.count; first += kLanes) {
    const FrameGroup group(frames, first);
    group.read(frame);
    group.write(dot(frame, frame, frames.length), 0, bank.count + 1, out);
    for (Index k = frames.length; k < bank.fft_size; ++k) frame[k] = Lanes{};
    const Lanes* power = compute_power_spectrum(frame, frame + bank.fft_size, bank);
    for (Index b = 0; b < bank.count; ++b) {
      Lanes sum{};
      const Lanes* bin = power + bank.first_bins[b];
      for (Index k = bank.offsets[b]; k < bank.offsets[b + 1]; ++k) sum += bank.weights[k] * *bin++;
      group.write(sum, b + 1, bank.count + 1, out);
    }
  }
}

template <>
void compute_rank_lanes<simd::kTarget>(StridedMatrix matrix, const Index* ranks, Index rank_count,
                                       double* out) {
  static_assert(kLanes <= StridedMatrix::kPadding);
  simd::Buffer<Lanes> buffer;
  Lanes* const group = buffer.reserve(matrix.rows);
  for (Index first = 0; first < matrix.count; first += kLanes) {
    for (Index row = 0; row < matrix.rows; ++row) {
      group[row] = simd::load(matrix.values + row * matrix.stride + first);
    }
    sort_lanes(group, matrix.rows);
    for (Index k = 0; k < rank_count; ++k) {
      const Lanes values = group[ranks[k] < matrix.rows ? ranks[k] : matrix.rows - 1];
      for (int lane = 0; lane < kLanes && first + lane < matrix.count; ++lane) {
        out[k * matrix.count + first + lane] = values[lane];
      }
    }
  }
}

}  // namespace pylsaspk::spectra
