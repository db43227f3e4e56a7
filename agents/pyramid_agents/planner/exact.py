"""The exact probability that optimal play loses, over all orders of the unseen cards.

This is expectimax with cutoffs. A *choice* node minimizes the loss over turns, a *reveal* (chance)
node averages it over the next card's rank, and the solver decides once the order is known. Each
node has a bound, the loss of the best turn so far, and stops as soon as its loss reaches it.
"""

from math import factorial
from typing import Protocol

import numpy as np

from pyramid_agents.planner.turns import list_turns
from pyramid_agents.planner.workspace import InformationSet
from pyramid_env.board import Board
from pyramid_env.core import (
    get_recycle_count,
    get_recycles_left,
    get_unseen_cards,
    get_waste,
    is_won,
)
from pyramid_env.deals.shuffle import mix_bits
from pyramid_env.solver.parts.steps import remove_talon_kings
from pyramid_env.solver.parts.table import WAYS, Table, get_bucket, get_value, has_key, insert_entry
from pyramid_env.solver.search.depth_first import LOST, UNKNOWN, Search, search_verdict
from pyramid_env.solver.search.searcher import STEPS_PER_SLICE
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_bit_length,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.parallel import check_cancelled
from pyramid_env.support.records import Record, make_dtype

_MAX_UNSEEN = 17  # a loss is an integer out of `_DENOMINATOR`, which must fit a float exactly
_DENOMINATOR = factorial(_MAX_UNSEEN)
_MAX_VERDICT_STEPS = 5_000_000  # one solver call, which Ctrl-C cannot interrupt
_NEW, _CHOICE, _REVEAL = range(3)
_DONE, _ABORTED = -1, -2
_DEAD, _HIDDEN, _IN_WASTE = 14, 15, 16


class Node(Record, Protocol):
    kind: int  # _NEW, _CHOICE or _REVEAL
    position: int
    hidden: int  # bitmask of the cards whose ranks are not yet determined
    key: int  # its hash in the transposition table; 0 if it is not to be stored
    bound: int  # the loss at which it is cut off
    loss: int  # the loss so far: exact if it ends below `bound`, else a lower bound
    expanded: int  # of a reveal: bitmask of the ranks expanded, with bit 0 for the dead cards
    pending: int  # the turns left to expand (a count) or the cards (a bitmask)
    first_end: int  # the index of its first turn in `ends`
    weight: int  # the number of hidden cards that the current child represents
    killer_rank: int  # the rank that last lost at this depth, which is expanded first


_NODE = make_dtype(Node)


def compute_exact_loss(
    info: InformationSet, position: int, bound: float, max_steps: int
) -> float | None:
    """The loss probability of `position`. A result of `bound` or more is only a lower bound.

    None if `info.steps` reaches `max_steps` first.
    """
    hidden, workspace = info.hidden, info.workspace
    if hidden.bit_count() > _MAX_UNSEEN:
        return None
    nodes = np.zeros(2 * _MAX_UNSEEN + 2, _NODE)
    nodes[["position", "hidden", "bound"]][0] = position, hidden, round(bound * _DENOMINATOR)
    depth, board = 0, info.board.copy()
    while depth >= 0 and (steps_left := max_steps - info.steps) > 0:
        check_cancelled()
        limits = min(steps_left, STEPS_PER_SLICE), min(steps_left, _MAX_VERDICT_STEPS)
        depth = _advance_expectimax(info.search, *workspace, board, nodes, depth, *limits)
    return int(nodes["loss"][0]) / _DENOMINATOR if depth == _DONE else None


@compile_kernel
def _advance_expectimax(
    search: Search,
    table: Table,
    queue: np.ndarray,
    ends: np.ndarray,
    board: Board,
    nodes: np.ndarray,
    depth: int,
    max_steps: int,
    verdict_steps: int,
) -> int:
    """Run for about `max_steps` steps. Return the depth to resume at, `_DONE` or `_ABORTED`."""
    limit = search.steps + max_steps
    while search.steps < limit:
        node = nodes[depth]
        dead = _get_dead_cards(board, node.position)
        if node.kind == _NEW:
            search.steps += 1
            _simplify_node(board, node, dead)
            if _lookup_node(table, board, node, dead):
                node.key = 0
            elif not node.hidden & ~_get_equivalent_cards(board, dead, get_lowest_bit(node.hidden)):
                verdict = search_verdict(search, board, node.position, verdict_steps)
                if verdict == UNKNOWN:
                    return _ABORTED
                node.loss, node.bound = (verdict == LOST) * _DENOMINATOR, _DENOMINATOR + 1
            elif node.hidden & ~get_unseen_cards(board, node.position):
                node.kind, node.pending, node.loss = _REVEAL, node.hidden, 0
            else:
                buffer = ends[node.first_end :]
                count, is_complete = list_turns(
                    search, board, node.position, node.hidden, queue, buffer
                )
                if not is_complete:
                    return _ABORTED
                node.kind, node.pending = _CHOICE, count
        if _expand_child(board, node, nodes[depth + 1], ends, dead):
            depth += 1
            continue
        if node.key:
            insert_entry(table, node.key, node.loss << 1 | (node.loss < node.bound))
        if depth == 0:
            return _DONE
        depth -= 1
        parent = nodes[depth]
        if parent.kind == _CHOICE:
            parent.loss = min(parent.loss, node.loss)
        elif node.loss:
            parent.loss += parent.weight * node.loss // count_set_bits(parent.hidden)
            parent.killer_rank = board.ranks[count_trailing_zeros(parent.hidden)]
    return depth


@compile_inline
def _expand_child(board: Board, node: Node, child: Node, ends: np.ndarray, dead: int) -> bool:
    """Initialize the next child of `node`. Return False if there is none left to expand."""
    if node.kind == _CHOICE and node.pending and node.loss:
        child.first_end = node.first_end + node.pending
        node.pending -= 1  # the longest turn is the likeliest to be best
        child.position, child.hidden = ends[node.first_end + node.pending].position, node.hidden
        child.bound = min(node.bound, node.loss)
    elif node.kind == _REVEAL and node.pending and node.loss < node.bound:
        # Children permute the hidden ranks, so the untried cards are recomputed.
        cards = node.hidden
        for rank in range(1, 14):
            cards &= ~board.of_rank[rank] if node.expanded >> rank & 1 else -1
        cards &= ~dead if node.expanded & 1 else -1
        card = get_lowest_bit(cards & board.of_rank[node.killer_rank] or cards)
        equivalent = cards & _get_equivalent_cards(board, dead, card)
        node.expanded |= 1 if card & dead else 1 << board.ranks[count_trailing_zeros(card)]
        node.pending, node.weight = cards ^ equivalent, count_set_bits(equivalent)
        _swap_ranks(board, card, get_lowest_bit(node.hidden))
        child.position, child.hidden = node.position, node.hidden ^ get_lowest_bit(node.hidden)
        child.first_end = node.first_end
        child.bound = -((node.loss - node.bound) * count_set_bits(node.hidden) // node.weight)
    else:
        return False
    child.kind = _NEW
    return True


@compile_inline
def _get_dead_cards(board: Board, position: int) -> int:
    """The cards that have no possible partner left. Their ranks are interchangeable."""
    pool = position if board.stock_playable else position & board.pyramid
    dead = 0
    for rank in range(1, board.target):
        dead |= 0 if pool & board.of_rank[board.target - rank] else board.of_rank[rank]
    return dead


@compile_inline
def _get_equivalent_cards(board: Board, dead: int, card: int) -> int:
    if card & dead or not card:
        return dead
    return board.of_rank[board.ranks[count_trailing_zeros(card)]]


@compile_inline
def _swap_ranks(board: Board, card: int, other: int) -> None:
    index, other_index = count_trailing_zeros(card), count_trailing_zeros(other)
    rank, other_rank = board.ranks[index], board.ranks[other_index]
    board.ranks[index], board.ranks[other_index] = other_rank, rank
    board.of_rank[rank] ^= card ^ other
    board.of_rank[other_rank] ^= card ^ other


@compile_inline
def _simplify_node(board: Board, node: Node, dead: int) -> None:
    """Remove the cards that cannot affect the result, so that more nodes share a key."""
    if node.hidden & ~get_unseen_cards(board, node.position):
        return  # the rank of the card just drawn is not determined yet
    node.position = remove_talon_kings(board, node.position)
    node.hidden &= node.position
    if not (get_recycles_left(board, node.position) or board.clear_all):
        waste = get_waste(board, node.position)  # in the last pass, a dead card buries those below
        node.position ^= waste & get_mask_below(get_bit_length(waste & dead)) >> 1


@compile_inline
def _lookup_node(table: Table, board: Board, node: Node, dead: int) -> bool:
    """Initialize a new node's key and loss. Return True if the loss is known without a search."""
    if is_won(board, node.position):
        node.loss = 0
        return True
    node.key, node.expanded = _hash_node(board, node.position, node.hidden, dead), 0
    node.loss = _DENOMINATOR
    bucket = get_bucket(table, node.key)
    for way in range(WAYS):
        if has_key(table, bucket, way, node.key):
            value = get_value(table, bucket, way)
            if value & 1 or value >> 1 >= node.bound:
                node.loss = value >> 1
                return True
    return False


@compile_inline
def _hash_node(board: Board, position: int, hidden: int, dead: int) -> int:
    """A 64-bit hash of the pyramid, the talon's order and the multiset of hidden ranks."""
    key = mix_bits(position & board.pyramid | get_recycle_count(position) << 32)
    cards, waste, rank_counts, last = position & board.talon, get_waste(board, position), 0, 0
    while cards:
        card = get_lowest_bit(cards)
        cards ^= card
        code = _DEAD if card & dead else int(board.ranks[count_trailing_zeros(card)])
        if card & hidden:
            rank_counts, code = rank_counts + (1 << 4 * code), _HIDDEN
        code += _IN_WASTE if card & waste else 0
        # With single draws, a run of dead cards is equivalent to one.
        if code != last or code & ~_IN_WASTE != _DEAD or board.draw > 1:
            key = mix_bits(key ^ code)
        last = code
    return mix_bits(key ^ rank_counts) | 1
