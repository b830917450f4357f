"""Dictionary encoding of string ids, so that no Python object is created per trial."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pylsaspk.core.errors import InputError
from pylsaspk.kernels._native import lists as native

if TYPE_CHECKING:
    import polars as pl

#: Indices into `IdCodes.names`.
type Codes = NDArray[np.int32]


class IdEncoder:
    """Assigns consecutive codes from 0 to ids, in order of first appearance across calls.

    Only one thread at a time may encode. Other threads may read `names` meanwhile.
    """

    def __init__(self) -> None:
        self._encoder = native.IdEncoder()
        #: The ids seen so far, indexed by code.
        self.names: list[str] = []

    def encode(self, ids: Collection[str]) -> Codes:
        return self.encode_joined("\0".join(ids).encode(errors="replace"), len(ids))

    def encode_joined(self, joined_ids: bytes, id_count: int) -> Codes:
        """Return the codes of `id_count` NUL-separated UTF-8 ids."""
        if not id_count:
            return np.empty(0, np.int32)
        codes, new_ids = self._encoder.encode_joined(joined_ids)
        self.names += new_ids
        if len(codes) != id_count:
            raise InputError("an id contains a NUL character; the list may be corrupt")
        return codes

    def encode_column(self, rows: native.Rows, column: int) -> Codes:
        codes, new_ids = self._encoder.encode_column(rows, column)
        self.names += new_ids
        return codes

    def __len__(self) -> int:
        return len(self.names)


def make_decoder(ids: Sequence[str]) -> Callable[[Codes], pl.Series]:
    """Return a function that maps codes to a series of ids. `ids` may grow between its calls."""
    import polars as pl

    id_series = pl.Series(dtype=pl.String)

    def decode_ids(codes: Codes) -> pl.Series:
        id_series.extend(pl.Series(ids[len(id_series) :], dtype=pl.String))
        return id_series.gather(codes.astype(np.uint32))

    return decode_ids
