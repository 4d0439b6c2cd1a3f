"""A Numba type that holds 16 floats in a SIMD register. Numba does not vectorise loops this short by itself.

The vectors are plain LLVM, so any processor runs them. Loads and stores take flat indices into C-ordered float32
arrays, and do not check bounds. A scalar is broadcast wherever a vector is expected.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types

# Numba's annotations do not know that callers leave out an intrinsic's first argument.
intrinsic: Any = extending.intrinsic
overload: Any = extending.overload
kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
inline_kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=True)

LANES = 16
LOG_ZERO: Any = np.float32(-1e30)
"""Stands for log 0. It is finite, so that no difference of logs is NaN."""
LOG_ZERO_THRESHOLD: Any = np.float32(-1e20)
"""Any log below this is log 0."""
_MIN_NORMAL_FLOAT = np.float32(1.2e-38)
_CACHE_LINE_BYTES = 64
_MANTISSA_BITS = 23
_SQRT_HALF_BIT_PATTERN = 0x3F3504F3

Vector = Any
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANES)


def allocate_aligned(shape: tuple[int, ...], fill: Any = None) -> np.ndarray:
    """Return a float32 array that starts on a cache line. Without `fill` it holds zeros, which are paged in on use."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + LANES, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    array = buffer[start : start + size].reshape(shape)
    if fill is not None:
        array[...] = fill
    return array


def copy_aligned(values: Any) -> np.ndarray:
    """Return a float32 copy of `values` that starts on a cache line."""
    return allocate_aligned(np.shape(values), values)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_vector_type = _VectorType()


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _emit_shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _vector_type:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    in_first_lane = builder.insert_element(ir.Constant(_FLOAT_VECTOR, ir.Undefined), scalar, ir.IntType(32)(0))
    return _emit_shuffle(builder, in_first_lane, [0] * LANES)


def _define_operation(emit: Callable[..., Any], *argument_types: Any, return_type: Any = _vector_type) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed_arguments = zip(arguments, argument_types, strict=True)
        return emit(builder, *(_emit_broadcast(context, builder, *argument) for argument in typed_arguments))

    return return_type(*argument_types), generate_code


def _define_unary(emit: Callable[[Any, Any], Any], return_type: Any = _vector_type) -> Any:
    return intrinsic(lambda _, a: _define_operation(emit, a, return_type=return_type))


def _define_binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(lambda _, a, b: _define_operation(emit, a, b))


def _make_select_emitter(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _make_arithmetic_emitter(instruction: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _define_reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit_reduction(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            lower = _emit_shuffle(builder, value, range(half))
            upper = _emit_shuffle(builder, value, range(half, 2 * half))
            value = combine(builder, lower, upper)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _define_unary(emit_reduction, types.float32)


def _wrap_llvm_intrinsic(name: str) -> Any:
    def emit_call(builder: Any, value: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}f32"
        function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        function = builder.module.globals.get(full_name) or ir.Function(builder.module, function_type, full_name)
        return builder.call(function, [value])

    return _define_unary(emit_call)


def _overload_operator(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    operation = _define_binary(emit)
    overload(function, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: operation(a, b)) if _vector_type in (a, b) else None
    )


# With these, a formula written for scalars works on vectors.
_overload_operator(operator.add, _make_arithmetic_emitter("fadd"))
_overload_operator(operator.sub, _make_arithmetic_emitter("fsub"))
_overload_operator(operator.mul, _make_arithmetic_emitter("fmul"))
_overload_operator(operator.truediv, _make_arithmetic_emitter("fdiv"))
_overload_operator(max, _make_select_emitter(">"))
_overload_operator(min, _make_select_emitter("<"))

broadcast = _define_unary(lambda builder, a: a)
sqrt = _wrap_llvm_intrinsic("sqrt")
_floor = _wrap_llvm_intrinsic("floor")
reduce_max = _define_reduction(_make_select_emitter(">"))
reduce_min = _define_reduction(_make_select_emitter("<"))
reduce_sum = _define_reduction(_make_arithmetic_emitter("fadd"))


@intrinsic
def select_above(_: Any, value: Any, limit: Any, above: Any, otherwise: Any) -> Any:
    """Select `above` in the lanes where `value` exceeds `limit`, and `otherwise` in the rest."""

    def emit_select(builder: Any, value: Any, limit: Any, above: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, limit), above, otherwise)

    return _define_operation(emit_select, value, limit, above, otherwise)


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FLOAT_VECTOR.as_pointer())


@intrinsic
def load_unaligned(_: Any, array: Any, index: Any) -> Any:
    """Load the LANES values that start at the flat `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, *arguments), align=4)

    return _vector_type(array, types.intp), generate_code


@intrinsic
def load(_: Any, array: Any, vector_index: Any) -> Any:
    """Load the LANES values that start at `vector_index` × LANES."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, vector_number = arguments
        index = builder.mul(vector_number, vector_number.type(LANES))
        return builder.load(_emit_address(context, builder, array, data, index), align=4)

    return _vector_type(array, types.intp), generate_code


@intrinsic
def store(_: Any, array: Any, vector_index: Any, value: Any) -> Any:
    """Store `value` where `load` reads it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, vector_number, vector = arguments
        index = builder.mul(vector_number, vector_number.type(LANES))
        builder.store(vector, _emit_address(context, builder, array, data, index), align=4)

    return types.void(array, types.intp, _vector_type), generate_code


@intrinsic
def load_nodes(_: Any, array: Any, tile: Any, nodes_per_tile: Any) -> Any:
    """Load each lane's value from an `array` with one value per node, which must be padded by LANES values.

    A tile holds one node with a member in each lane, or LANES nodes of one member.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, tile_index, node_count = arguments
        vector = builder.load(
            _emit_address(context, builder, array, data, builder.mul(tile_index, node_count)), align=4
        )
        is_one_node = builder.icmp_signed("==", node_count, node_count.type(1))
        return builder.select(is_one_node, _emit_shuffle(builder, vector, [0] * LANES), vector)

    return _vector_type(array, types.intp, types.intp), generate_code


def _make_int_constant(value: int) -> Any:
    return ir.Constant(_INT_VECTOR, [value] * LANES)


@_define_binary
def _ldexp(builder: Any, value: Any, exponent: Any) -> Any:
    shifted = builder.shl(builder.fptosi(exponent, _INT_VECTOR), _make_int_constant(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(value, _INT_VECTOR), shifted), _FLOAT_VECTOR)


@_define_unary
def _round_log2(builder: Any, value: Any) -> Any:
    relative = builder.sub(builder.bitcast(value, _INT_VECTOR), _make_int_constant(_SQRT_HALF_BIT_PATTERN))
    return builder.sitofp(builder.ashr(relative, _make_int_constant(_MANTISSA_BITS)), _FLOAT_VECTOR)


def _fit_polynomial(function: Callable[[np.ndarray], np.ndarray], degree: int, domain: list[float]) -> tuple[Any, ...]:
    polynomial = np.polynomial.Chebyshev.interpolate(function, degree, domain).convert(kind=np.polynomial.Polynomial)
    return tuple(polynomial.coef[::-1].astype(np.float32))


# Each is multiplied by its argument, so that exp2(0) and log2(1) are exact. Both are accurate to about 1e-7.
_EXP2_COEFFICIENTS = _fit_polynomial(lambda x: np.expm1(x * np.log(2)) / x, 5, [-0.5, 0.5])
_LOG2_COEFFICIENTS = _fit_polynomial(lambda x: np.log1p(x) / (x * np.log(2)), 7, [np.sqrt(0.5) - 1, np.sqrt(2) - 1])


@inline_kernel
def exp2(exponent: Vector, min_exponent: float = -125) -> Vector:
    """Compute 2 to the power `exponent`, or 0 where that is below `min_exponent`."""
    integer_part = _floor(exponent + 0.5)
    remainder = exponent - integer_part
    polynomial = broadcast(_EXP2_COEFFICIENTS[0])
    for term in range(1, len(_EXP2_COEFFICIENTS)):
        polynomial = polynomial * remainder + _EXP2_COEFFICIENTS[term]
    return select_above(integer_part, min_exponent, _ldexp(polynomial * remainder + 1, integer_part), 0)


@inline_kernel
def log2(value: Vector, offset: float = 0) -> Vector:
    """Compute log₂ of `value`, minus an integer `offset` that costs no precision. The log of 0 is LOG_ZERO."""
    integer_part = _round_log2(value)
    remainder = _ldexp(value, 0 - integer_part) - 1
    polynomial = broadcast(_LOG2_COEFFICIENTS[0])
    for term in range(1, len(_LOG2_COEFFICIENTS)):
        polynomial = polynomial * remainder + _LOG2_COEFFICIENTS[term]
    return select_above(value, _MIN_NORMAL_FLOAT, polynomial * remainder + (integer_part - offset), LOG_ZERO)
