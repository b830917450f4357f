from pylsaspk.core.arrays import Array, Floats

def decompose(
    frames: Floats, offsets: Array, values: Floats, vectors: Floats, is_accurate: Array
) -> None: ...
def extend_lanczos(
    diagonal: Floats,
    off_diagonal: Floats,
    updates: Floats,
    coefficients: Floats,
    basis: Floats,
    projection: Floats,
    locked_count: int,
    first_step: int,
    last_step: int,
) -> None: ...
