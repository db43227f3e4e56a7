"""A game as 64 bytes, and kernels on one such state. They allocate nothing and never raise.

A state is an int64 (8,) array:

- word 0: the position.
- word 1: the rules in bits 0 to 15, `Episode.rewarded_count` in 16 to 23, `terminated` in 24.
- words 2 to 7: the deal as bit planes. Bit `i` of word `2 + k` is bit `k` of card `i`'s
  `4 * rank + suit`. The bitmask of a rank's cards is then an AND of four words.

Each kernel unpacks the state into `episode`, a scratch record of `EPISODE` that `configure_episode`
has prepared and that one thread owns, and calls the kernels of the environments. It leaves the
result there, so `write_observation(episode, row, mask)` can follow any of them. Invalid input gives
a finished game with no cards, whose state is all zeros.
"""

import numpy as np

from pyramid_env.board import DRAW, Board, get_deck_size, get_pyramid_size
from pyramid_env.core import (
    CARDS_MASK,
    compute_live_actions,
    count_cleared,
    get_covered_masks,
    get_cursor,
    get_initial_position,
    get_recycle_count,
    get_unseen_cards,
)
from pyramid_env.deals.shuffle import mix_bits, sample_below, write_shuffled_deck
from pyramid_env.envs.episode import Episode, start_episode, step_episode, update_free_cards
from pyramid_env.observation import read_row
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_mask_below
from pyramid_env.support.jit import compile_inline, compile_kernel

STATE_WORDS = 8
STATE_BYTES = 8 * STATE_WORDS
POSITION, METADATA, SUIT_PLANES, RANK_PLANES = 0, 1, 2, 4  # word indices
RULES_MASK, REWARDED_SHIFT, TERMINATED_SHIFT = 2**16 - 1, 16, 24


@compile_inline
def _encode_rules(board: Board) -> int:
    flags = int(board.stock_playable) | int(board.clear_all) << 1 | int(board.overlap) << 2
    return board.passes | board.target << 4 | board.rows << 8 | board.draw << 11 | flags << 13


@compile_inline
def encode_settings(episode: Episode) -> int:
    """The episode's rules, view, `auto_play` and reward as one integer below 2**20."""
    flags = int(episode.auto_play) | int(episode.reward_cards) << 1
    return _encode_rules(episode.board) | episode.view_index << 16 | flags << 18


@compile_inline
def configure_episode(episode: Episode, settings: int) -> None:
    """Prepare uninitialized memory as a scratch episode. `settings` is from `encode_settings`."""
    board = episode.board
    board.passes, board.target = settings & 15, settings >> 4 & 15
    board.rows, board.draw = settings >> 8 & 7, settings >> 11 & 3
    board.stock_playable, board.clear_all = settings >> 13 & 1 != 0, settings >> 14 & 1 != 0
    board.overlap, episode.view_index = settings >> 15 & 1 != 0, settings >> 16 & 3
    episode.auto_play, episode.reward_cards = settings >> 18 & 1 != 0, settings >> 19 & 1 != 0
    board.pyramid = get_mask_below(get_pyramid_size(board))
    board.talon = get_mask_below(get_deck_size(board)) ^ board.pyramid
    board.goal = get_initial_position(board) if board.clear_all else board.pyramid
    episode.step_count = episode.step_limit = episode.total_reward = 0
    episode.move_count = episode.removal_count = 0


@compile_inline
def pack_deal(deck: np.ndarray, state: np.ndarray) -> None:
    """Write the deal `deck`, whose cards are `4 * (rank - 1) + suit`, to `state`."""
    for plane in range(6):
        word = 0
        for index in range(len(deck)):
            word |= (deck[index] + 4 >> plane & 1) << index
        state[SUIT_PLANES + plane] = word


@compile_inline
def pack_seed(board: Board, seed: int, state: np.ndarray) -> None:
    """Write the deal of `seed` to `state`. This overwrites `board.ranks`."""
    deck = board.ranks[: get_deck_size(board)]
    write_shuffled_deck(deck, seed)
    pack_deal(deck, state)


@compile_inline
def pack_position(episode: Episode, state: np.ndarray) -> None:
    """Write everything but the deal to `state`."""
    progress = (
        episode.rewarded_count << REWARDED_SHIFT | int(episode.terminated) << TERMINATED_SHIFT
    )
    state[POSITION], state[METADATA] = episode.position, _encode_rules(episode.board) | progress


@compile_inline
def _spread_bits(word: int) -> int:
    """Bits 0 to 3 of `word`, as the lowest bits of four little-endian bytes."""
    return (word & 15) * 0x00204081 & 0x01010101


@compile_inline
def unpack_deal(board: Board, state: np.ndarray) -> None:
    """Set `board.ranks` and `board.of_rank` from any `state`, valid or not."""
    ones, twos = state[RANK_PLANES], state[RANK_PLANES + 1]
    fours, eights = state[RANK_PLANES + 2], state[RANK_PLANES + 3]
    groups = board.ranks[:].view(np.uint32)  # four cards each
    for index in range(len(board.ranks) // 4):
        low = _spread_bits(ones >> 4 * index) | _spread_bits(twos >> 4 * index) << 1
        high = _spread_bits(fours >> 4 * index) | _spread_bits(eights >> 4 * index) << 1
        groups[index] = low | high << 2
    board.of_rank[0] = 0
    for rank in range(1, 14):
        low = (ones if rank & 1 else ~ones) & (twos if rank & 2 else ~twos)
        high = (fours if rank & 4 else ~fours) & (eights if rank & 8 else ~eights)
        board.of_rank[rank] = low & high


@compile_inline
def unpack_position(episode: Episode, state: np.ndarray) -> None:
    """The inverse of `pack_position`, without the rules and without validation."""
    episode.position = state[POSITION]
    episode.rewarded_count = state[METADATA] >> REWARDED_SHIFT & 255
    episode.terminated = state[METADATA] >> TERMINATED_SHIFT & 1 != 0


@compile_inline
def _is_valid_deal(board: Board, state: np.ndarray) -> bool:
    """Whether the planes cover only the deck and hold every card, and so each card once."""
    used, is_valid = 0, True
    for word in range(SUIT_PLANES, STATE_WORDS):
        used |= state[word]
    ones, twos = state[SUIT_PLANES], state[SUIT_PLANES + 1]
    for rank in range(1, board.target + 1):
        even, odd = board.of_rank[rank] & ~ones, board.of_rank[rank] & ones
        is_valid &= (
            (even & twos != 0) & (even & ~twos != 0) & (odd & twos != 0) & (odd & ~twos != 0)
        )
    return is_valid and used == get_initial_position(board)


@compile_inline
def _is_valid_position(board: Board, position: int) -> bool:
    left, right = get_covered_masks(board, position)
    cursor, max_recycles = get_cursor(position), board.passes - 1 if board.passes else 1
    is_valid = (
        position & CARDS_MASK & ~get_initial_position(board) == 0
        and (left | right) & ~position == 0
        and (cursor == 0 or get_pyramid_size(board) <= cursor <= get_deck_size(board))
        and 0 <= get_recycle_count(position) <= max_recycles
    )
    for rank in range(1, board.target // 2 + 1):  # cards are removed in pairs
        count = count_set_bits(position & board.of_rank[rank])
        partner_count = count_set_bits(position & board.of_rank[board.target - rank])
        is_valid &= count & 1 == 0 if 2 * rank == board.target else count == partner_count
    return is_valid


@compile_inline
def _compute_legal_actions(episode: Episode) -> None:
    update_free_cards(episode)
    episode.legal_actions = compute_live_actions(
        episode.board, episode.position, episode.free_cards, episode.removable_mask
    )


@compile_inline
def _clear_episode(episode: Episode) -> None:
    episode.position = episode.legal_actions = episode.rewarded_count = 0
    episode.terminated = True


@compile_inline
def _clear_state(state: np.ndarray) -> None:
    for word in range(STATE_WORDS):
        state[word] = 0


@compile_kernel
def load_state(episode: Episode, state: np.ndarray) -> bool:
    """Unpack `state`, and return whether it is a valid state under the episode's rules."""
    board, metadata = episode.board, state[METADATA]
    unpack_deal(board, state)
    unpack_position(episode, state)
    episode.removal_count = 0
    if (
        metadata & RULES_MASK == _encode_rules(board)
        and 0 <= metadata >> TERMINATED_SHIFT <= 1
        and 0 <= episode.rewarded_count <= count_cleared(board, episode.position)
        and _is_valid_deal(board, state)
        and _is_valid_position(board, episode.position)
    ):
        _compute_legal_actions(episode)
        if not (episode.terminated and episode.legal_actions):
            return True
    _clear_episode(episode)
    return False


@compile_kernel
def start_state(episode: Episode, position: int, state: np.ndarray) -> None:
    """Start an episode from `position`, on the deal in `state`. Both must be valid."""
    unpack_deal(episode.board, state)
    episode.seed, episode.position = -1, position
    start_episode(episode)
    pack_position(episode, state)


@compile_kernel
def create_state(episode: Episode, seed: int, state: np.ndarray) -> None:
    """Fill `state` with the first state of the deal `seed`."""
    pack_seed(episode.board, seed, state)
    start_state(episode, get_initial_position(episode.board), state)


@compile_kernel
def step_state(episode: Episode, state: np.ndarray, action: int) -> tuple[float, bool]:
    """Apply any integer `action` to `state` in place. Returns the reward, and the state's validity.

    A finished game, a masked action and an action outside 0 to 45 change nothing.
    `episode.terminated` then tells whether the game is finished.
    """
    if not load_state(episode, state):
        _clear_state(state)
        return 0.0, False
    if episode.terminated or not 0 <= action <= DRAW:
        return 0.0, True
    reward, _ = step_episode(episode, action)
    pack_position(episode, state)
    return reward, True


@compile_kernel
def sample_state(
    episode: Episode, row: np.ndarray, scratch_row: np.ndarray, seed: int, state: np.ndarray
) -> bool:
    """Fill `state` with a game whose observation is `row`, with the unseen cards shuffled.

    `row` and `scratch_row` are contiguous int16 (row size,). Returns whether `row` is a valid
    observation in the memory or open view. Suits are assigned in deal order.
    """
    board = episode.board
    for index in range(len(board.ranks)):
        board.ranks[index] = 0
    position = read_row(row, board, scratch_row)
    if position < 0 or not _is_valid_position(board, position):
        _clear_episode(episode)
        _clear_state(state)
        return False
    # `read_row` puts the unseen cards at consecutive indices. The open view hides none of them.
    unseen, hidden_count = get_unseen_cards(board, position), 0
    for column in range(len(row) - 14, len(row) - 1):
        hidden_count += row[column]
    first, stream = count_trailing_zeros(unseen), mix_bits(seed)
    for last in range(first + hidden_count - 1, first, -1):
        stream, offset = sample_below(stream, last - first + 1)
        other = first + offset
        board.ranks[last], board.ranks[other] = board.ranks[other], board.ranks[last]

    suit_counts = 0  # four bits for each rank
    for index in range(get_deck_size(board)):
        shift = 4 * (board.ranks[index] - 1)
        board.ranks[index] = shift + (suit_counts >> shift & 3)
        suit_counts += 1 << shift
    pack_deal(board.ranks[: get_deck_size(board)], state)
    unpack_deal(board, state)
    episode.position, episode.rewarded_count = position, count_cleared(board, position)
    _compute_legal_actions(episode)
    episode.terminated = episode.legal_actions == 0
    pack_position(episode, state)
    return True


@compile_kernel
def pack_episodes(scratch: np.ndarray, episodes: np.ndarray, states: np.ndarray) -> None:
    """Fill `states`, int64 (games, 8). The deal of an episode that has no seed is left as it is."""
    for game in range(len(episodes)):
        if episodes[game].seed >= 0:
            pack_seed(scratch[0].board, episodes[game].seed, states[game])
        pack_position(episodes[game], states[game])
