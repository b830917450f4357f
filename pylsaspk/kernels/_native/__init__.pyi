"""Types of the compiled extension, with a file for each of its submodules."""

from pylsaspk.kernels._native import dtw as dtw
from pylsaspk.kernels._native import eigen as eigen
from pylsaspk.kernels._native import lists as lists
from pylsaspk.kernels._native import mixture as mixture
from pylsaspk.kernels._native import ngrams as ngrams
from pylsaspk.kernels._native import products as products
from pylsaspk.kernels._native import simd as simd
from pylsaspk.kernels._native import spectra as spectra
