"""Reference implementation of voice activity detection, in NumPy."""

import numpy as np

SPEECH_RANGE = 10 ** (-30 / 10)
NOISE_MARGIN = 10 ** (5 / 10)
MAX_FLOOR_THRESHOLD = 10 ** (-12 / 10)
FLOOR_SECONDS, FLOOR_FRACTION, FLOOR_RATIO = 0.15, 0.2, 10 ** (4 / 10)
DIGITAL_SILENCE = 1e-9
STATIONARY_SECONDS = 0.3
STATIONARY_RATIO = 10 ** (7 / 10)
MAX_NOISE = 10 ** (-8 / 10)
_ONSET_FRAMES = 3
BURST_SECONDS = 0.07
CLOSURE_SECONDS = 0.12


def detect_speech(energies, shift_seconds):
    speech_mask = np.zeros(len(energies), dtype=bool)
    min_run_frames = min(max(1, round(BURST_SECONDS / shift_seconds)), len(energies))
    peak = _find_sustained_peak(energies, min_run_frames)
    if not peak:
        return speech_mask
    starts, stops = _find_runs(energies >= _estimate_threshold(energies, peak, shift_seconds))
    is_long_run = stops - starts >= min_run_frames
    max_gap_frames = round(CLOSURE_SECONDS / shift_seconds)
    is_near_long_run = np.zeros_like(speech_mask)
    for start, stop in zip(starts[is_long_run].tolist(), stops[is_long_run].tolist(), strict=True):
        is_near_long_run[max(0, start - max_gap_frames) : stop + max_gap_frames] = True
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        speech_mask[start:stop] = is_near_long_run[start:stop].any()
    return speech_mask


def _estimate_threshold(energies, peak, shift_seconds):
    nonsilent = energies[energies > peak * DIGITAL_SILENCE]
    threshold = peak * SPEECH_RANGE
    floor_frames = max(round(FLOOR_SECONDS / shift_seconds), int(FLOOR_FRACTION * len(nonsilent)))
    if floor_frames < len(nonsilent):
        low, floor, high = np.sort(nonsilent)[[floor_frames // 4, floor_frames // 2, floor_frames]]
        if high < low * FLOOR_RATIO:
            threshold = max(threshold, min(floor * NOISE_MARGIN, peak * MAX_FLOOR_THRESHOLD))
    edge_frames = round(STATIONARY_SECONDS / shift_seconds)
    if edge_frames > _ONSET_FRAMES and len(nonsilent) > edge_frames:
        for edge in nonsilent[_ONSET_FRAMES:edge_frames], nonsilent[-edge_frames:-_ONSET_FRAMES]:
            if edge.max() < min(edge.min() * STATIONARY_RATIO, peak * MAX_NOISE):
                threshold = max(threshold, min(edge.mean() * NOISE_MARGIN, peak * MAX_NOISE))
    return float(threshold)


def _find_sustained_peak(energies, frames):
    running_minima = energies
    for _ in range(frames - 1):
        running_minima = np.minimum(running_minima[:-1], running_minima[1:])
    return float(running_minima.max())


def _find_runs(mask):
    padded = np.concatenate(([False], mask, [False]))
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return edges[::2], edges[1::2]
