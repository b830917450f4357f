from pylsaspk.core.arrays import Array

def sum_log_likelihoods(
    quadratic: Array, linear: Array, frames: Array, offsets: Array, i: Array, j: Array, /
) -> Array: ...
