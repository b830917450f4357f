"""Reference implementation of `passphrase`, frame by frame, following docs/passphrase.md."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from tests.reference import dtw
from tests.reference.cepstra import build_mel_filters, extract_frames
from tests.reference.endpoints import detect_speech


class Utterance(NamedTuple):
    """Log mel spectra with their log noise spectrum, or a feature matrix with `noise` None."""

    rows: np.ndarray
    noise: np.ndarray | None = None

    def compute_features(self):
        if self.noise is None:
            return self.rows
        cepstra = np.zeros((len(self.rows), 21))
        for band, x in enumerate((np.arange(48) + 0.5) / 48):
            terms = np.sqrt(2 / 48) * 1.5 * np.sqrt(x) * np.cos(np.pi * np.arange(21) * x**1.5)
            cepstra += np.outer(self.rows[:, band], terms)
        mean = np.average(cepstra, axis=0, weights=np.exp(self.rows.max(1) / 2))
        cepstra = cepstra - mean * [1, *[0.5] * 20]
        return append_deltas(cepstra)


def append_deltas(rows):
    padded = np.pad(rows, ((1, 1), (0, 0)), "edge")
    return np.hstack((rows, padded[2:] - padded[:-2]))


def compute_spectrogram(samples, rate, is_test):
    samples, shift, window = np.trim_zeros(samples), rate // 100, np.hamming(rate // 40)
    centroid = int(np.average(np.arange(len(samples)) + 0.25, weights=samples**4))
    fft_size = 2 ** int(np.ceil(np.log2(len(window))))
    frames = extract_frames(samples[centroid % shift :], window, shift)
    powers, frequencies = (
        np.abs(np.fft.rfft(frames, fft_size)) ** 2,
        np.fft.rfftfreq(fft_size, 1 / rate),
    )
    unemphasized = powers / (1 + 0.97**2 - 2 * 0.97 * np.cos(2 * np.pi * frequencies / rate))
    voice_energies = unemphasized[:, (frequencies >= 100) & (frequencies <= 4000)].sum(1)
    speech = np.flatnonzero(detect_speech(voice_energies, 0.01))
    bands = powers @ build_mel_filters(frequencies, 48).T
    pairs = bands[:-1] + bands[1:]
    low, higher = np.sort(pairs, axis=0)[[len(pairs) // 10, len(pairs) // 10 * 2 + 1]]
    noise = 1.7 * low * min(1, np.mean(low / higher) / 0.62) ** 3
    speech_power = np.mean([pairs[min(t, len(pairs) - 1)] for t in speech], axis=0)
    noise_margin = 2 * round(40 * np.mean(noise / (noise + speech_power))) * is_test
    selected_powers = [
        pairs[min(t, len(pairs) - 1)]
        for t in range(speech[0] % 2, len(bands), 2)
        if speech[0] - 4 - noise_margin <= t <= speech[-1] + 4 + noise_margin
        and min(abs(speech - t)) <= 10 + noise_margin
    ]
    return Utterance(
        np.log(selected_powers / speech_power.max() + 1e-5),
        np.log(noise / speech_power.max() + 1e-5),
    )


def sort_by_length(utterances):
    return sorted(utterances, key=lambda utterance: (len(utterance), abs(utterance).sum()))


def compute_residuals(utterances):
    if len(utterances) == 1:
        return (utterances[0][3:] - utterances[0][:-3]) / np.sqrt(2)
    aligned = np.array(
        [
            dtw.warp(utterance, sort_by_length(utterances)[len(utterances) // 2])
            for utterance in utterances
        ]
    )
    return np.vstack(aligned - aligned.mean(0)) * np.sqrt(len(utterances) / (len(utterances) - 1))


def fit_whitening(background):
    """Return the function that whitens an utterance, and the within-class variance of a frame."""
    background = [
        [utterance.compute_features() for utterance in utterances] for utterances in background
    ]
    all_frames = np.vstack([utterance for utterances in background for utterance in utterances])
    mean, std, feature_count = all_frames.mean(0), all_frames.std(0), all_frames.shape[1]
    residual_rows = np.vstack(
        [compute_residuals([(x - mean) / std for x in utterances]) for utterances in background]
    )
    covariance = (residual_rows.T @ residual_rows + 15 * feature_count * np.eye(feature_count)) / (
        len(residual_rows) + 30 * feature_count
    )

    def apply_wccn(frames):
        return np.linalg.solve(np.linalg.cholesky(covariance), ((frames - mean) / std).T).T

    norm_regularizer = (apply_wccn(all_frames) ** 2).sum(1).mean() / len(background)

    def whiten_utterance(utterance):
        centered = (
            apply_wccn(utterance.compute_features())
            - apply_wccn(utterance.compute_features()).mean(0) / 3
        )
        return centered / np.sqrt((centered**2).sum(1, keepdims=True) + norm_regularizer)

    return whiten_utterance, min(1, feature_count / (norm_regularizer * (len(background) + 1)))


def search_subsequence(template, test):
    """Return the mean cost, including penalties, and the test frame of each template frame."""
    costs = dtw.compute_local_costs(template, test)
    best = [(cost, [t]) for t, cost in enumerate(costs[0])]
    for row in costs[1:]:
        best = [
            min(
                (best[t - step][0] + 0.25 * (step != 1) + cost, [*best[t - step][1], t])
                for step in range(min(t, 2) + 1)
            )
            for t, cost in enumerate(row)
        ]
    total, path = min(best)
    return total / len(template), path


def compute_masked_distances(template, template_noise, test, test_noise):
    """Return the frame weights and the shape, mean and slope distances of aligned power spectra."""
    sides = [(template, template_noise), (test, test_noise)]
    speech = [np.maximum(powers.mean(0) - noise, noise / 10) for powers, noise in sides]
    noise_ratio = 2 * test_noise / speech[1]
    weights = (template / (template + speech[0] * noise_ratio)).sum(1)
    weights /= weights.sum()
    mask, means, unit_frames = 0.01 + noise_ratio, [], []
    for (powers, noise), level in zip(sides, speech, strict=True):
        logs = np.log(powers + np.maximum(mask * level - noise, 0.01 * level))
        means.append(weights @ logs)
        cepstra = dct(logs - means[-1])[:, :13] / np.sqrt(2 * 48) * np.sqrt([1, *range(1, 13)])
        frames = append_deltas(cepstra)
        unit_frames.append(frames / np.sqrt((frames**2).sum(1, keepdims=True) + 5))
    shape_distance = weights @ np.sqrt(2 - 2 * (unit_frames[0] * unit_frames[1]).sum(1))
    band_weights, offset = 1 / (1 + 2 * mask), means[1] - means[0]
    level = np.average(offset, weights=band_weights)
    slope_distance = np.average(abs(np.diff(offset)), weights=band_weights[1:] * band_weights[:-1])
    return (
        weights,
        shape_distance,
        np.average(abs(offset - level), weights=band_weights),
        slope_distance,
    )


def build_template(utterances, whiten_utterance):
    """Return the template's frames and the log spectra averaged along the same paths."""
    sorted_frames = sort_by_length(map(whiten_utterance, utterances))
    paths = [
        search_subsequence(sorted_frames[(len(utterances) - 1) // 2], whiten_utterance(utterance))[
            1
        ]
        for utterance in utterances
    ]
    utterances = [
        utterance._replace(rows=utterance.rows[max(0, path[0] - 1) : path[-1] + 2])
        for utterance, path in zip(utterances, paths, strict=True)
    ]
    if utterances[0].noise is None:
        return dtw.compute_template(list(map(whiten_utterance, utterances))), None
    stacked = [np.hstack((whiten_utterance(utterance), utterance.rows)) for utterance in utterances]
    return np.hsplit(dtw.compute_template(stacked, weights=[1] * 42 + [0] * 48), [42])


def compute_scores(speakers, background, tests):
    """Return the (speakers, tests) scores, for a background of fewer than 96 speakers."""
    whiten_utterance, noise = fit_whitening(background)

    def compute_raw_scores(utterances):
        frames, logs = build_template(utterances, whiten_utterance)
        for test in tests:
            distance, path = search_subsequence(frames, whiten_utterance(test))
            spectral_score = 0
            if test.noise is not None:
                floor = np.mean([utterance.noise for utterance in utterances], axis=0)
                powers = map(np.exp, (logs, floor, test.rows[path], test.noise))
                weights, shape_distance, mean_distance, slope_distance = compute_masked_distances(
                    *powers
                )
                costs = np.linalg.norm(frames - whiten_utterance(test)[path], axis=1)
                distance += weights @ costs - costs.mean()
                masks = 2 * np.exp(test.noise)
                speech = np.maximum(np.exp(test.rows).mean(axis=0) - np.exp(test.noise), 0)
                similarity = 0.15 / (mean_distance + 0.1) + 0.065 / (slope_distance + 0.05)
                masked_fraction = np.mean(masks / (masks + speech))
                spectral_score = (0.5 + masked_fraction) * similarity - 0.3 * shape_distance
            yield spectral_score - np.sqrt(distance**2 + 0.8 * noise * (1 - 1 / len(utterances)))

    cohort = np.sort([list(compute_raw_scores(utterances)) for utterances in background], axis=0)[
        -5:
    ]
    return np.array(
        [list(compute_raw_scores(utterances)) for utterances in speakers]
    ) - cohort.mean(0)
