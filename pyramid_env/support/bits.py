"""Operations on int64 bitmasks, for compiled code."""

from typing import Any

from numba import types

from pyramid_env.support.jit import compile_inline, define_intrinsic


@define_intrinsic(lambda bits: (int(bits) % 2**64).bit_count())
def count_set_bits(typing_context: Any, bits: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@define_intrinsic(lambda bits: count_set_bits(~int(bits) & int(bits) - 1))
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """The index of the lowest set bit; 64 if `bits` is 0."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate_ir


@define_intrinsic(lambda bits: (int(bits) % 2**64).bit_length())
def get_bit_length(typing_context: Any, bits: Any) -> Any:
    """The index of the highest set bit plus one; 0 if `bits` is 0."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = builder.ctlz(args[0], context.get_constant(types.boolean, False))
        return builder.sub(context.get_constant(types.int64, 64), zeros)

    return types.int64(types.int64), generate_ir


@compile_inline
def get_lowest_bit(bits: int) -> int:
    """The mask of the lowest set bit; 0 if `bits` is 0."""
    return bits & -bits


@compile_inline
def get_highest_bit(bits: int) -> int:
    """The mask of the highest set bit; 0 if `bits` is 0."""
    return (1 << get_bit_length(bits)) >> 1


@compile_inline
def get_mask_below(index: int) -> int:
    """The mask of bits 0 to `index` - 1."""
    return (1 << index) - 1


def list_set_bits(bits: int) -> list[int]:
    """The indices of the set bits in ascending order. Not callable from compiled code."""
    indices = []
    while bits:
        indices.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return indices
