"""Short loops as SIMD operations, in hand-written, target-independent LLVM IR.

LLVM does not vectorize these loops, and the scalar code is several times slower. Arrays must be
contiguous, and bounds are not checked. The Python function above each intrinsic is its reference.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pyramid_env.support.jit import define_intrinsic

_BYTE = ir.IntType(8)


def _get_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, start: Any, lanes: int
) -> Any:
    """A pointer to `lanes` entries of `array` from index `start`, and their vector type."""
    vector = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), vector


def _make_lane_mask(builder: Any, bits: Any, lanes: int) -> Any:
    low = builder.trunc(bits, ir.IntType(lanes))
    return builder.bitcast(low, ir.VectorType(ir.IntType(1), lanes))


def _fence_vector(builder: Any, vector: Any) -> Any:
    """The same 16 bytes, behind a fence that stops the optimizer from scalarizing them."""
    floats = ir.VectorType(ir.FloatType(), 4)
    signature = ir.FunctionType(floats, [floats])
    fence = builder.module.declare_intrinsic("llvm.arithmetic.fence.v4f32", fnty=signature)
    return builder.bitcast(builder.call(fence, [builder.bitcast(vector, floats)]), vector.type)


def _split_lanes(size: int) -> list[tuple[int, int]]:
    """(start, lanes) of 32- or 16-lane vectors covering `size`. Others abort LLVM on AVX2."""
    full_vectors = [(start, 32) for start in range(0, size - 31, 32)]
    return full_vectors + [
        (min(start, size - 16), 16) for start in range(32 * len(full_vectors), size, 16)
    ]


def copy_masked_python(out: Any, values: Any, bits: int, size: int) -> None:
    out[:size] = [values[index] if bits >> index & 1 else 0 for index in range(size)]


@define_intrinsic(copy_masked_python)
def copy_masked(typing_context: Any, out: Any, values: Any, bits: Any, size: Any) -> Any:
    """`out[i] = values[i]` if bit i of `bits` is set, else 0, for i < `size`, a literal >= 16."""
    if not (isinstance(size, types.IntegerLiteral) and out.layout == values.layout == "C"):
        return None

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for start, lanes in _split_lanes(size.literal_value):
            offset = args[2].type(start)
            target, vector_type = _get_vector_pointer(context, builder, out, args[0], offset, lanes)
            source, _ = _get_vector_pointer(context, builder, values, args[1], offset, lanes)
            lane_mask = _make_lane_mask(builder, builder.lshr(args[2], offset), lanes)
            loaded = builder.zext(builder.load(source, align=1), vector_type)
            builder.store(builder.select(lane_mask, loaded, vector_type(None)), target, align=1)

    return types.void(out, values, types.int64, size), generate_ir


def _make_shuffles(step: int) -> np.ndarray:
    selections = ([i for i in range(8)[::step] if bits >> i & 1] for bits in range(256))
    return np.array([(indices + [8] * 8)[:8] for indices in selections], "i1").view("<i8").ravel()


# For each 8-bit mask, the `order` with which `gather_bytes` packs the selected bytes to the front.
FORWARD_SHUFFLES, BACKWARD_SHUFFLES = _make_shuffles(1), _make_shuffles(-1)


def gather_bytes_python(
    out: Any, offset: int, values: Any, start: int, order: int, fill_mask: int, fill_value: int
) -> None:
    for lane, index in enumerate(int(order).to_bytes(8, "little")):
        out[offset + lane] = index < 8 and (
            fill_value if fill_mask >> index & 1 else values[start + index]
        )


@define_intrinsic(gather_bytes_python)
def gather_bytes(
    typing_context: Any,
    out: Any,
    offset: Any,
    values: Any,
    start: Any,
    order: Any,
    fill_mask: Any,
    fill_value: Any,
) -> Any:
    """Write 8 bytes of `values` to `out[offset:]`. Each byte of `order` is an index or 8 for zero.

    Indices count from `start`. Those in the bitmask `fill_mask` give the literal `fill_value`.
    """
    if not (isinstance(fill_value, types.IntegerLiteral) and out.layout == values.layout == "C"):
        return None

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def widen_vector(vector: Any) -> Any:
            lanes = ir.VectorType(ir.IntType(32), 16)(list(range(16)))
            return _fence_vector(builder, builder.shuffle_vector(vector, vector.type(None), lanes))

        target, vector_type = _get_vector_pointer(context, builder, out, args[0], args[1], 8)
        source, byte_vector = _get_vector_pointer(context, builder, values, args[2], args[3], 8)
        fill = byte_vector([fill_value.literal_value] * 8)
        selected = builder.select(
            _make_lane_mask(builder, args[5], 8), fill, builder.load(source, align=1)
        )
        table, indices = widen_vector(selected), widen_vector(builder.bitcast(args[4], byte_vector))
        result = table.type(None)
        for lane in map(_BYTE, range(16)):  # LLVM lowers this loop to one byte shuffle
            entry = builder.extract_element(table, builder.extract_element(indices, lane))
            result = builder.insert_element(result, entry, lane)
        result = _fence_vector(builder, result)
        low = builder.shuffle_vector(
            result, result, ir.VectorType(ir.IntType(32), 8)(list(range(8)))
        )
        builder.store(builder.zext(low, vector_type), target, align=1)

    word = types.int64
    return types.void(out, word, values, word, word, word, fill_value), generate_ir
