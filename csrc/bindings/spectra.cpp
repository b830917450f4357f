#include "spectra/spectra.hpp"

#include <pybind11/stl.h>

#include <stdexcept>
#include <tuple>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "spectra/audio_quality.hpp"
#include "spectra/masking.hpp"
#include "spectra/spectrogram.hpp"

namespace pylsaspk::bindings {
namespace {

using spectra::Index;
using Doubles = CastArray<double>;

spectra::Frames make_frames(const Doubles& samples, const Doubles& window, Index shift,
                            double pre_emphasis) {
  const Index length = window.size();
  if (length < 1 || shift < 1 || samples.size() < length) {
    throw std::invalid_argument("samples must fill one window, and shift must be positive");
  }
  const Index count = 1 + (samples.size() - length) / shift;
  return {samples.data(), window.data(), length, shift, count, pre_emphasis};
}

Doubles compute_lpc_cepstra(const Doubles& samples, const Doubles& window, Index shift,
                            double pre_emphasis, Index order) {
  const auto frames = make_frames(samples, window, shift, pre_emphasis);
  if (order < 0 || order >= frames.length) {
    throw std::invalid_argument("order must be non-negative and less than the window length");
  }
  Doubles rows({frames.count, order + 1});
  double* const out = rows.mutable_data();
  {
    py::gil_scoped_release unlocked;
    spectra::compute_lpc_cepstra(frames, order, out);
  }
  return rows;
}

spectra::FilterBank make_filter_bank(const Doubles& weights) {
  if (weights.ndim() != 2) throw std::invalid_argument("weights must have shape (filters, bins)");
  return {weights.data(), weights.shape(0), weights.shape(1)};
}

Doubles compute_band_energies(const Doubles& samples, const Doubles& window, Index shift,
                              double pre_emphasis, const spectra::FilterBank& filters) {
  const auto frames = make_frames(samples, window, shift, pre_emphasis);
  Doubles rows({frames.count, filters.count() + 1});
  double* const out = rows.mutable_data();
  {
    py::gil_scoped_release unlocked;
    filters.apply(frames, out);
  }
  return rows;
}

using Recording = std::variant<Array<float>, Doubles>;

spectra::Samples view_samples(const Recording& recording) {
  const auto span = [](auto& array) { return std::span(array.data(), array.size()); };
  return std::visit([&](auto& array) -> spectra::Samples { return span(array); }, recording);
}

std::tuple<Array<double>, Index> trim_signal(const Recording& recording, spectra::Endpoints rule,
                                             Index shift) {
  if (shift < 1) throw std::invalid_argument("shift must be positive");
  spectra::Signal signal(view_samples(recording), rule, shift);
  return {adopt(std::move(signal.samples)), signal.start};
}

Array<Index> select_frames(const Doubles& energies, spectra::Endpoints rule, double shift_seconds) {
  if (!(shift_seconds > 0)) throw std::invalid_argument("shift must be positive");
  const std::span values(energies.data(), energies.size());
  return adopt(spectra::select_frames(values, rule, shift_seconds));
}

// Releases the GIL once per batch, because a GIL handover costs as much as a short recording.
template <class Results>
Results analyze_recordings(const std::vector<Recording>& recordings, auto... settings) {
  std::vector<spectra::Samples> waveforms;
  for (const Recording& recording : recordings) waveforms.push_back(view_samples(recording));
  py::gil_scoped_release unlocked;
  Results results;
  for (const spectra::Samples samples : waveforms) results.add(samples, settings...);
  return results;
}

py::tuple adopt_vectors(auto&... vectors) { return py::make_tuple(adopt(std::move(vectors))...); }

py::tuple compute_spectrograms(const std::vector<Recording>& recordings,
                               const spectra::Analyzer& analyzer, spectra::Endpoints rule) {
  auto results = analyze_recordings<spectra::SpeechSpectra>(recordings, std::cref(analyzer), rule);
  return adopt_vectors(results.powers, results.noise, results.speech_mask, results.starts,
                       results.offsets);
}

py::tuple measure_quality(const std::vector<Recording>& recordings,
                          const spectra::Analyzer& analyzer) {
  auto results = analyze_recordings<spectra::AudioQuality>(recordings, std::cref(analyzer));
  return adopt_vectors(results.speech_frame_counts, results.band_audibility,
                       results.active_sample_counts, results.powers, results.offsets);
}

// Frames, powers, noise and offsets.
using SpectrogramArrays = std::tuple<Array<float>, Array<float>, Array<float>, Array<std::int64_t>>;

spectra::Spectrograms view_spectrograms(const SpectrogramArrays& arrays) {
  const auto& [frames, powers, noise, offsets] = arrays;
  return {frames.data(), powers.data(), noise.data(), offsets.data(), frames.shape(1)};
}

// The caller has checked shapes and indices.
Array<float> compare_masked(const SpectrogramArrays& templates, const SpectrogramArrays& tests,
                            const Array<std::int64_t>& i, const Array<std::int64_t>& j,
                            const Array<std::int64_t>& paths, const Array<float>& basis,
                            float noise_factor, float min_mask_ratio, float norm_regularizer) {
  Array<float> rows({i.size(), py::ssize_t(sizeof(spectra::SpectralDistances) / sizeof(float))});
  auto* const out = reinterpret_cast<spectra::SpectralDistances*>(rows.mutable_data());
  const auto template_view = view_spectrograms(templates), test_view = view_spectrograms(tests);
  const spectra::AlignedTrials trials{i.data(), j.data(), paths.data(), i.size()};
  const spectra::MaskingOptions masking{basis.data(), noise_factor, min_mask_ratio,
                                        norm_regularizer};
  {
    py::gil_scoped_release unlocked;
    simd::dispatch([&](auto target) {
      spectra::compare_masked<target()>(template_view, test_view, trials, masking, out);
    });
  }
  return rows;
}

}  // namespace

void bind_spectra(py::module_ module) {
  py::class_<spectra::FilterBank>(module, "FilterBank").def(py::init(&make_filter_bank));
  module.def("compute_lpc_cepstra", &compute_lpc_cepstra);
  module.def("compute_band_energies", &compute_band_energies);
  py::class_<spectra::Analyzer>(module, "Analyzer")
      .def(py::init<std::vector<double>, Index, double, double, spectra::FilterBank>())
      .def_property_readonly("bands", &spectra::Analyzer::bands);
  py::enum_<spectra::Endpoints>(module, "Endpoints")
      .value("peak", spectra::Endpoints::peak)
      .value("floor", spectra::Endpoints::floor)
      .value("speech", spectra::Endpoints::speech)
      .value("none", spectra::Endpoints::none);
  module.def("trim_signal", &trim_signal);
  module.def("select_frames", &select_frames);
  module.def("compute_spectrograms", &compute_spectrograms);
  module.def("measure_quality", &measure_quality);
  module.def("compare_masked", &compare_masked);
  module.attr("BAND_COUNT") = spectra::kBands;
  module.attr("CEPSTRUM_LENGTH") = spectra::kCepstra;
}

}  // namespace pylsaspk::bindings
