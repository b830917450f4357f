"""Readers for the files of a PLDA back end that was trained with Kaldi or VBx.

The keys of the returned dictionaries are those of the state of the `plda` method.
"""

import re
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError
from pylsaspk.files.ark import is_binary_array, parse_array
from pylsaspk.files.error_context import add_error_context

_BINARY_MARKER = b"\0B"
_PLDA_MODEL = re.compile(rb"(\0B)?\s*<Plda>\s(.*)</Plda>\s*", re.DOTALL)
_TEXT_ARRAY = re.compile(rb"\[[^\[\]]*\]")
_VECTOR_HEADER_BYTES, _MATRIX_HEADER_BYTES = 8, 13
_HDF5_MAGIC = b"\x89HDF"


def read_plda(path: Path) -> dict[str, Array]:
    """Read the mean, transform and between-speaker variances of a binary or text Kaldi PLDA."""
    with add_error_context(path):
        if not (match := _PLDA_MODEL.fullmatch(_read_bytes(path))):
            raise InputError("is not a complete Kaldi PLDA model, from <Plda> to </Plda>")
        is_binary, body = match.groups()
        objects = _split_binary_model(body) if is_binary else _TEXT_ARRAY.findall(body)
        arrays = [_to_finite_array(parse_array(data)) for data in objects]
        dimension = len(arrays[0]) if arrays else 0
        shapes = [array.shape for array in arrays]
        if shapes != [(dimension,), (dimension, dimension), (dimension,)]:
            raise InputError(
                "must contain a mean, a square transform and variances of one dimension, but has "
                f"the shapes {shapes[:4]}"
            )
        if (arrays[2] < 0).any():
            raise InputError("has a negative variance")
    return dict(zip(("mean", "transform", "psi"), arrays, strict=True))


def read_mean(path: Path) -> Array:
    """Read Kaldi's `mean.vec`."""
    with add_error_context(path):
        return _parse_single_array(_read_bytes(path), 1, "vector, such as mean.vec")


def read_transform(path: Path) -> dict[str, Array]:
    """Read Kaldi's `transform.mat`, whose last column may be an offset, or VBx's `transform.h5`."""
    with add_error_context(path):
        if not (data := _read_bytes(path)).startswith(_HDF5_MAGIC):
            return {"lda": _parse_single_array(data, 2, "matrix, such as transform.mat")}
        try:
            import h5py

            with h5py.File(path) as file:
                input_mean, lda, output_mean = (
                    _to_finite_array(file[name][()]) for name in ("mean1", "lda", "mean2")
                )
        except ModuleNotFoundError:
            raise InputError("is an HDF5 file, which needs h5py; run `pip install h5py`") from None
        except KeyError, OSError:
            raise InputError("is corrupt, or lacks VBx's arrays mean1, lda and mean2") from None
        if (
            input_mean.ndim != 1
            or lda.ndim != 2
            or lda.shape != input_mean.shape + output_mean.shape
        ):
            raise InputError(
                f"has incompatible shapes: mean1 {input_mean.shape}, lda {lda.shape} and mean2 "
                f"{output_mean.shape}"
            )
    # VBx normalizes vectors to unit length both before and after the LDA.
    affine_transform = np.column_stack((lda.T, -output_mean))
    return {"centre": input_mean, "lda": affine_transform, "lengths": np.ones(2)}


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _split_binary_model(body: bytes) -> list[bytes]:
    """Split the three consecutive float64 objects, and give each its own binary marker."""
    dimension = int.from_bytes(body[4:_VECTOR_HEADER_BYTES], "little")
    start = _VECTOR_HEADER_BYTES + 8 * dimension
    stop = start + _MATRIX_HEADER_BYTES + 8 * dimension**2
    return [_BINARY_MARKER + data for data in (body[:start], body[start:stop], body[stop:])]


def _parse_single_array(data: bytes, axis_count: int, description: str) -> Array:
    if is_binary_array(data) or _TEXT_ARRAY.fullmatch(data.strip()):
        array = parse_array(data)
        if array.ndim == axis_count:
            return _to_finite_array(array)
    raise InputError(f"is not a complete Kaldi {description}")


def _to_finite_array(array: Array) -> Array:
    if not array.size or not np.isfinite(array).all():
        raise InputError("is empty, or contains NaN or infinity")
    return np.array(array, np.float64)
