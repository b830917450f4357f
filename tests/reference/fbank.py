"""Kaldi's filterbanks, from the independent implementation kaldi-native-fbank."""

import numpy as np
import pytest


def compute_fbank(samples, rate, band_count, window_type):
    knf = pytest.importorskip("kaldi_native_fbank")
    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    options.frame_opts.window_type, options.mel_opts.num_bins = window_type, band_count
    extractor = knf.OnlineFbank(options)
    extractor.accept_waveform(rate, samples.tolist())
    extractor.input_finished()
    return np.array([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])
