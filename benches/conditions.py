"""Recording conditions. Each maps (samples, rate) to (samples, rate) deterministically."""

import zlib
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import soundfile
import soxr
from scipy import fft, signal

from pylsaspk.benchmark.degradations import add_noise, apply_telephone_channel
from pylsaspk.core.arrays import Array
from tests.corpora import get_data_directory

#: The samples and their rate in Hz.
Waveform = tuple[Array, int]
Condition = Callable[[Waveform], Waveform]

NOISES = ("exercise_bike", "doing_the_dishes", "running_tap")

#: The range of arousal in `simulate_emotion`, from subdued speech to shouting. Neutral is 0.
AROUSAL_RANGE = (-0.4, 1.0)
#: The changes at an arousal of 1: in the pitch, in the first formant as a fraction, and in the
#: level at 3 kHz relative to that at 300 Hz.
PITCH_SHIFT_OCTAVES, FIRST_FORMANT_SHIFT, TILT_DB = 0.75, 0.1, 12
MAX_DURATION_RATIO = 1.25
PITCH_RANGE_HZ = (70, 400)
#: A frame is voiced if its normalized autocorrelation exceeds this at the pitch period.
MIN_VOICED_CORRELATION = 0.5


def make_noise_condition(snr_db: float) -> Condition:
    """Return a condition that adds a random segment of one of the recorded `NOISES`."""

    def add_recorded_noise(waveform: Waveform) -> Waveform:
        samples, rate = waveform
        rng = _make_rng(samples)
        recording = _read_resampled("noise", f"{rng.choice(NOISES)}.flac", rate)
        indices = rng.integers(len(recording)) + np.arange(len(samples))
        return add_noise(samples, rate, recording.take(indices, mode="wrap"), snr_db), rate

    return add_recorded_noise


def make_white_noise_condition(snr_db: float) -> Condition:
    """Return a condition that adds Gaussian white noise."""

    def add_white_noise(waveform: Waveform) -> Waveform:
        samples, rate = waveform
        return add_noise(samples, rate, _make_rng(samples).normal(size=len(samples)), snr_db), rate

    return add_white_noise


def get_microphone_names(held_out: bool) -> list[str]:
    """Return half of the measured microphones. The held-out half chose no setting."""
    paths = sorted((get_data_directory("conditions") / "microphones").glob("*.wav"))
    return [path.stem for path in paths[held_out::2]]


def make_microphone_condition(*names: str) -> Condition:
    """Return a condition that applies one of these impulse responses and keeps the peak level."""

    def apply_response(waveform: Waveform) -> Waveform:
        samples, rate = waveform
        response = _read_resampled("microphones", f"{_make_rng(samples).choice(names)}.wav", rate)
        filtered = signal.fftconvolve(samples, response)[: len(samples)]
        return (filtered * np.abs(samples).max() / np.abs(filtered).max()).astype(np.float32), rate

    return apply_response


def simulate_telephone(waveform: Waveform) -> Waveform:
    """Limit the band to 300 to 3,400 Hz, and quantize to 8-bit mu-law."""
    samples, rate = waveform
    return apply_telephone_channel(samples, rate), rate


def simulate_emotion(waveform: Waveform) -> Waveform:
    """Change the pitch, first formant, spectral tilt and speaking rate by random amounts.

    The first three rise together, as they do with vocal effort, and only in voiced frames. The
    resynthesis is pitch-synchronous overlap-add (PSOLA), which assumes no model of the spectral
    envelope and so favors neither LPC nor mel cepstra.
    """
    samples, rate = waveform
    rng = _make_rng(samples)
    arousal, duration_ratio = rng.uniform(*AROUSAL_RANGE), MAX_DURATION_RATIO ** rng.uniform(-1, 1)
    radius = fft.next_fast_len(2 * rate // PITCH_RANGE_HZ[0], real=True)
    padded = np.pad(samples.astype(np.float64), 2 * radius)
    pitch_marks, periods, is_voiced = _find_pitch_marks(padded, rate, radius)
    offsets, frequencies = np.arange(-radius, radius), np.fft.rfftfreq(2 * radius, 1 / rate)
    warped_corners = 0, 600 * (1 + arousal * FIRST_FORMANT_SHIFT), 1800, rate / 2
    source_frequencies = np.interp(frequencies, warped_corners, (0, 600, 1800, rate / 2))
    gains = (frequencies.clip(300, 3000) / 1000) ** (arousal * TILT_DB / 20)
    output, position = np.zeros(round(duration_ratio * len(padded)) + 2 * radius), float(radius)
    while position < duration_ratio * pitch_marks[-1]:
        index = np.abs(pitch_marks - position / duration_ratio).argmin()
        window = np.cos(np.pi / 2 * (offsets / periods[index]).clip(-1, 1)) ** 2
        frame, shift = window * padded[pitch_marks[index] + offsets], periods[index]
        if is_voiced[index]:
            spectrum = np.fft.rfft(np.fft.ifftshift(frame))
            spectrum = gains * np.interp(source_frequencies, frequencies, spectrum)
            frame = np.fft.fftshift(np.fft.irfft(spectrum))
            shift /= 2 ** (arousal * PITCH_SHIFT_OCTAVES)
        output[round(position) + offsets] += frame
        position += shift
    output = output[round(2 * radius * duration_ratio) :][: round(duration_ratio * len(samples))]
    return (output * np.abs(samples).max() / np.abs(output).max()).astype(np.float32), rate


def add_context(
    waveform: Waveform, candidates: Sequence[Waveform], count_per_side: int
) -> Waveform:
    """Put random `candidates`, which have the same rate, before and after `waveform`."""
    samples, rate = waveform
    count = 2 * count_per_side
    indices = _make_rng(samples).choice(len(candidates), count, replace=len(candidates) < count)
    context = [candidates[index][0] for index in indices]
    return np.concatenate([*context[:count_per_side], samples, *context[count_per_side:]]), rate


def _find_pitch_marks(samples: Array, rate: int, radius: int) -> tuple[Array, Array, Array]:
    """Return the index, period and voicing of one peak per pitch period, or one per 10 ms.

    The period is the lag of the highest autocorrelation within `radius` samples of a mark.
    """
    min_lag, max_lag = rate // PITCH_RANGE_HZ[1], rate // PITCH_RANGE_HZ[0]
    band_pass = signal.butter(2, (60, 1000), "band", fs=rate, output="sos")
    samples = signal.sosfiltfilt(band_pass, samples)
    samples *= np.sign(np.sum(samples**3))
    rows, mark = [], radius
    while mark < len(samples) - radius:
        power = np.abs(np.fft.rfft(samples[mark - radius : mark + radius], 4 * radius)) ** 2
        correlations = np.fft.irfft(power)[: max_lag + 1]
        period = min_lag + int(correlations[min_lag:].argmax())
        is_voiced = correlations[period] > MIN_VOICED_CORRELATION * correlations[0]
        rows.append((mark, period if is_voiced else rate // 100, is_voiced))
        if is_voiced:
            mark += period * 3 // 4
            mark += int(samples[mark : mark + period // 2].argmax())
        else:
            mark += rate // 100
    pitch_marks, periods, voicing = np.transpose(rows)
    return pitch_marks, periods, voicing.astype(bool)


def _make_rng(samples: Array) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(samples.tobytes()))


@cache
def _read_resampled(subdirectory: str, name: str, rate: int) -> Array:
    path = get_data_directory("conditions") / subdirectory / name
    return soxr.resample(*soundfile.read(path, dtype="float32"), rate)
