"""A SIMD vector of LANES floats as a Numba type, for loops that Numba vectorizes poorly.

Each intrinsic is one or two LLVM instructions, which are split if the CPU's vectors are narrower.
Matrices must be C-contiguous, and indices are not checked.
"""

# Numba has no type hints.
# mypy: allow-subclassing-any, allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_INT = ir.IntType(32)
_SHUFFLE_MASK = ir.VectorType(_INT, LANES)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, LANES))


@intrinsic
def make_zero_vector(_: Any, matrix: Any) -> Any:
    """Return a vector of zeros with the dtype of `matrix`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Vector(matrix.dtype)(matrix), generate_code


@intrinsic
def load_vector(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return ``matrix[row, column : column + LANES]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, matrix, *arguments), align=1)

    return Vector(matrix.dtype)(matrix, types.intp, types.intp), generate_code


@intrinsic
def store_vector(_: Any, vector: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Set ``matrix[row, column : column + LANES] = vector``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[0], _emit_address(context, builder, matrix, *arguments[1:]), align=1
        )

    return types.void(vector, matrix, types.intp, types.intp), generate_code


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, byte_offset: Any) -> Any:
    """Prefetch the cache line that is `byte_offset` bytes into ``matrix[row]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _emit_address(
            context, builder, matrix, arguments[0], arguments[1], cgutils.intp_t(0)
        )
        address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [arguments[2]])
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, high_locality, data_cache = _INT(0), _INT(3), _INT(1)
        builder.call(function, [address, read_access, high_locality, data_cache])

    return types.void(matrix, types.intp, types.intp), generate_code


@intrinsic
def add_product(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Return ``sums + a * b``, where `a` is a vector or a scalar."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = arguments[1] if a == sums else _emit_broadcast(builder, arguments[1])
        return builder.fadd(arguments[0], builder.fmul(factor, arguments[2]))

    return sums(sums, a, b), generate_code


def _emit_address(
    context: Any, builder: Any, array_type: Any, matrix: Any, row: Any, column: Any
) -> Any:
    array = context.make_array(array_type)(context, builder, matrix)
    entry = cgutils.get_item_pointer(context, builder, array_type, array, [row, column])
    return builder.bitcast(entry, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    first_lane = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return builder.shuffle_vector(first_lane, first_lane, _SHUFFLE_MASK(None))
