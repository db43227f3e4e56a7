"""Two layouts for a varying number of cards or moves in each game. A network runs on either.

A CPU computes only the slots in use, packed together. A GPU computes every slot, because fixed
shapes let it compile the network and use its matrix units.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_kernel

type _Bags = tuple[Tensor, Tensor]  # the indices and offsets of `embedding_bag`


class PaddedLayout:
    """One row for every slot of every game. `used` is bool (games, slots)."""

    def __init__(self, used: Tensor) -> None:
        self.used = used

    def select_rows(self, slots: Tensor) -> Tensor:
        """(games, slots, ...) to (rows, ...)."""
        return slots.flatten(0, 1)

    def broadcast_games(self, games: Tensor) -> Tensor:
        """(games, width) to (rows, width)."""
        return games[:, None].expand(*self.used.shape, -1).flatten(0, 1)

    def sum_rows(self, rows: Tensor) -> Tensor:
        """(rows, width) to (games, width), over the slots in use."""
        return (rows.unflatten(0, self.used.shape) * self.used[..., None]).sum(1)

    def unpack_rows(self, rows: Tensor) -> Tensor:
        """(rows, ...) to (games, slots, ...). The unused slots have arbitrary values."""
        return rows.unflatten(0, self.used.shape)

    def make_aggregator(self, targets: Any, masks: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that sums this layout's rows over sets, for each row of the layout `targets`.

        `masks` is int64 (games, target slots, sets), bitmasks of this layout's slots. The function
        maps (rows, width) to (target rows, sets * width).
        """
        slots = torch.arange(self.used.shape[1], device=masks.device)
        is_member = masks.flatten(1)[..., None] >> slots & 1 != 0

        def aggregate_rows(rows: Tensor) -> Tensor:
            sums = is_member.to(rows.dtype) @ rows.unflatten(0, self.used.shape)
            return sums.view(-1, masks.shape[2] * rows.shape[1])

        return aggregate_rows


class PackedLayout(PaddedLayout):
    """One row for each slot in use, and then a few padding rows, which no output depends on."""

    def __init__(self, used: Tensor) -> None:
        super().__init__(used)
        indices = np.flatnonzero(used.numpy())
        self._used_count = count = len(indices)
        # oneDNN compiles a kernel for each new shape, so round the row count up, by at most 1/16.
        padding = -count % (1 << max(count.bit_length() - 5, 0))
        self._indices = torch.from_numpy(np.append(indices, indices[:padding]))
        self._games = self._indices // used.shape[1]
        counts, rows = used.sum(1), torch.arange(count + padding)
        self._rows_by_game = rows[:count], counts.cumsum(0) - counts
        self._games_by_row = self._games[:count], rows.clamp(max=count)

    def select_rows(self, slots: Tensor) -> Tensor:
        return slots.flatten(0, 1).index_select(0, self._indices)

    def broadcast_games(self, games: Tensor) -> Tensor:
        return _SparseSum.apply(games, self._games_by_row, self._rows_by_game)

    def sum_rows(self, rows: Tensor) -> Tensor:
        return _SparseSum.apply(rows, self._rows_by_game, self._games_by_row)

    def unpack_rows(self, rows: Tensor) -> Tensor:
        slots = rows.new_zeros(self.used.numel(), *rows.shape[1:])
        count = self._used_count
        return super().unpack_rows(slots.index_copy(0, self._indices[:count], rows[:count]))

    def make_aggregator(self, targets: Any, masks: Tensor) -> Callable[[Tensor], Tensor]:
        sets = targets.select_rows(masks).numpy()
        row_by_slot = np.empty(self.used.shape, np.int32)
        row_by_slot[self.used.numpy()] = np.arange(self._used_count)
        indices, transposed = np.empty((2, np.bitwise_count(sets).sum(dtype=np.int64)), np.int32)
        offsets, row_offsets = np.empty(sets.size, np.int32), np.zeros(len(self._indices), np.int32)
        arrays = indices, offsets, transposed, row_offsets
        _list_members(sets, targets._games.numpy(), row_by_slot, *arrays)
        bags = tuple(map(torch.from_numpy, arrays))
        return lambda rows: _SparseSum.apply(rows, bags[:2], bags[2:]).view(len(sets), -1)


def create_layout(used: Tensor) -> PaddedLayout:
    return PaddedLayout(used) if used.is_cuda else PackedLayout(used)


class _SparseSum(torch.autograd.Function):
    """Sums rows by `bags`. The gradient is the same sum by the `transposed` bags, which is several
    times as fast as torch's scatter."""

    @staticmethod
    def forward(context: Any, rows: Tensor, bags: _Bags, transposed: _Bags) -> Tensor:
        context.transposed = transposed
        return functional.embedding_bag(bags[0], rows.detach().contiguous(), bags[1], mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        indices, offsets = context.transposed
        sums = functional.embedding_bag(indices, gradient.contiguous(), offsets, mode="sum")
        return sums, None, None


@compile_kernel
def _list_members(
    sets: np.ndarray,
    games: np.ndarray,
    row_by_slot: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    transposed: np.ndarray,
    row_offsets: np.ndarray,
) -> None:
    """List the rows in each set and, by a counting sort, the sets that contain each row."""
    count = 0
    for target in range(len(sets)):
        for column, members in enumerate(sets[target]):
            offsets[target * sets.shape[1] + column] = count
            for _ in range(count_set_bits(members)):
                indices[count] = row = row_by_slot[games[target], count_trailing_zeros(members)]
                row_offsets[row] += 1
                members ^= get_lowest_bit(members)
                count += 1
    for row in range(1, len(row_offsets)):
        row_offsets[row] += row_offsets[row - 1]
    for set_index in range(len(offsets) - 1, -1, -1):
        while count > offsets[set_index]:
            count -= 1
            row_offsets[indices[count]] -= 1
            transposed[row_offsets[indices[count]]] = set_index
