"""An episode: the rules, plus rewards, the step limit, forced moves and a stream of deals."""

from typing import Annotated, Protocol

import numpy as np

from pyramid_env.board import DRAW, Board
from pyramid_env.core import (
    apply_action,
    compute_live_actions,
    count_cleared,
    get_forced_action,
    get_free_cards,
    get_initial_position,
    get_removable_mask,
    is_won,
)
from pyramid_env.deals.shuffle import deal_seed, sample_below
from pyramid_env.observation import write_mask, write_row
from pyramid_env.support.bits import count_set_bits
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Int8, Int32, Record, make_dtype

MAX_REMOVALS = 28  # 24 pairs and 4 kings
MAX_MOVES = 2**26  # the largest move index that `Episode.history` can store


class Episode(Record, Protocol):
    """One record of `EPISODE`."""

    position: int
    legal_actions: int  # bitmask; 0 once the game is over
    free_cards: int  # `get_free_cards`, cached because most moves leave the pyramid as it is
    removable_mask: int  # `get_removable_mask`, likewise
    previous_position: int  # the position before `last_action`
    seed: int  # the deal's seed; -1 for a game that was given as cards
    stream: int  # the RNG state that samples seeds from the pool
    total_reward: float
    move_count: int  # as `Game` counts them: forced moves included, masked actions excluded
    step_count: Int32
    step_limit: Int32
    removal_count: Int8
    rewarded_count: Int8  # the cleared cards as of the last reward
    last_action: Int8
    view_index: Int8  # into `VIEWS`
    auto_play: bool
    reward_cards: bool
    terminated: bool  # whether a step has reported the end of the game
    board: Board
    # Each removal as `move index << 6 | action`. Every other move was a draw.
    history: Annotated[np.ndarray, np.uint32, MAX_REMOVALS]


EPISODE = make_dtype(Episode)

# The bits of a step's outcome. Gymnasium's `truncated` is LIMIT_REACHED, which a game that ends on
# its last allowed step has too. TRUNCATED is set only if the limit cut an unfinished game short.
ILLEGAL, TERMINATED, TRUNCATED, LIMIT_REACHED = 1, 2, 4, 8
FINISHED = TERMINATED | TRUNCATED

# Pseudo-actions: leave the game as it is, start the deal of its `seed`, or start its next deal.
NO_OP, RESTART, RESET = -1, -2, -3


@compile_inline
def update_free_cards(episode: Episode) -> None:
    episode.free_cards = get_free_cards(episode.board, episode.position)
    episode.removable_mask = get_removable_mask(episode.board, episode.free_cards)


@compile_inline
def _apply_move(episode: Episode, action: int) -> None:
    episode.previous_position, episode.last_action = episode.position, action
    episode.position = apply_action(episode.board, episode.position, action)
    if action != DRAW:
        update_free_cards(episode)
        if episode.removal_count < len(episode.history):  # CUDA kernels have a shorter history
            episode.history[episode.removal_count] = episode.move_count << 6 | action
            episode.removal_count += 1
    episode.move_count += 1


@compile_inline
def _update_legal_actions(episode: Episode) -> None:
    """Compute `legal_actions`. Under `auto_play`, apply the forced moves first."""
    while True:
        actions = compute_live_actions(
            episode.board, episode.position, episode.free_cards, episode.removable_mask
        )
        episode.legal_actions = actions
        if not (episode.auto_play and actions):
            return
        action = get_forced_action(episode.board, episode.position, actions)
        if action < 0:
            return
        _apply_move(episode, action)


@compile_inline
def step_episode(episode: Episode, action: int) -> tuple[float, int]:
    """Apply `action`, which must be in 0 to 45. Returns the reward and the outcome bits."""
    board, reward, outcome = episode.board, 0.0, 0
    episode.step_count += 1
    # A game that auto_play finished alone still lasts one step, whose only action is the draw.
    if not (episode.legal_actions or 1 << DRAW) >> action & 1:
        outcome = ILLEGAL
    else:
        if episode.legal_actions:
            _apply_move(episode, action)
            _update_legal_actions(episode)
        cleared = count_cleared(board, episode.position)
        if episode.reward_cards:
            reward = (cleared - episode.rewarded_count) / count_set_bits(board.goal)
        elif is_won(board, episode.position):
            reward = 1.0
        episode.rewarded_count = cleared
        episode.total_reward += reward
        if not episode.legal_actions:
            outcome, episode.terminated = TERMINATED, True
    if episode.step_count >= episode.step_limit:
        outcome |= LIMIT_REACHED if outcome == TERMINATED else LIMIT_REACHED | TRUNCATED
    return reward, outcome


@compile_inline
def write_observation(episode: Episode, row: np.ndarray, mask: np.ndarray) -> None:
    """Fill `row`, int16 (row size,), and `mask`, int8 (46,). Both must be contiguous."""
    write_row(episode.board, episode.position, episode.view_index, row)
    write_mask(episode.legal_actions, mask)


@compile_kernel
def start_episode(episode: Episode) -> None:
    """Start the deal of `episode.seed` or, if that is -1, start from the board and position."""
    if episode.seed >= 0:
        deal_seed(episode.board, episode.seed)
        episode.position = get_initial_position(episode.board)
    update_free_cards(episode)
    episode.rewarded_count = count_cleared(episode.board, episode.position)
    episode.step_count = episode.move_count = episode.removal_count = episode.total_reward = 0
    episode.terminated = False
    _update_legal_actions(episode)


@compile_inline
def sample_seed(episode: Episode, pool: np.ndarray) -> None:
    """Set `seed` to the next one in the episode's stream. `pool` is from `encode_seed_pool`."""
    episode.stream, index = sample_below(episode.stream, pool[0])
    episode.seed = pool[1] + pool[2] * index if pool[2] else pool[3 + index]


@compile_kernel
def sample_seeds(episodes: np.ndarray, games: np.ndarray, pool: np.ndarray) -> None:
    for game in games:
        sample_seed(episodes[game], pool)


@compile_kernel
def start_episodes(episodes: np.ndarray, games: np.ndarray) -> None:
    for game in games:
        start_episode(episodes[game])


@compile_kernel
def write_observations(
    episodes: np.ndarray, games: np.ndarray, rows: np.ndarray, masks: np.ndarray
) -> None:
    for game in games:
        write_observation(episodes[game], rows[game], masks[game])


@compile_kernel
def write_all_observations(episodes: np.ndarray, rows: np.ndarray, masks: np.ndarray) -> None:
    for game in range(len(episodes)):
        write_observation(episodes[game], rows[game], masks[game])


@compile_kernel
def write_masks(episodes: np.ndarray, masks: np.ndarray) -> None:
    for game in range(len(episodes)):
        write_mask(episodes[game].legal_actions, masks[game])


@compile_kernel
def write_results(
    episodes: np.ndarray, games: np.ndarray, won: np.ndarray, cleared: np.ndarray, seeds: np.ndarray
) -> None:
    for game in games:
        episode = episodes[game]
        won[game] = is_won(episode.board, episode.position)
        cleared[game] = count_cleared(episode.board, episode.position)
        seeds[game] = episode.seed


@compile_kernel
def step_single(
    episodes: np.ndarray, action: int, row: np.ndarray, mask: np.ndarray
) -> tuple[float, int]:
    """Step the first episode and write its observation. Returns the reward and outcome bits."""
    result = step_episode(episodes[0], action)
    write_observation(episodes[0], row, mask)
    return result


@compile_kernel
def step_episodes(
    pool: np.ndarray,
    episodes: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    masks: np.ndarray,
    rewards: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Apply an action or a pseudo-action to every episode, and write its observation."""
    for game in range(len(episodes)):
        episode, action = episodes[game], actions[game]
        if action <= RESTART:
            if action == RESET:
                sample_seed(episode, pool)
            start_episode(episode)
        rewards[game], outcomes[game] = step_episode(episode, action) if action >= 0 else (0.0, 0)
        write_observation(episode, rows[game], masks[game])


def list_episode_actions(episode: Episode) -> list[int]:
    """Every move of the episode so far, forced moves included."""
    if episode["move_count"] > MAX_MOVES:
        raise PyramidError(
            f"the game has {episode['move_count']:,} moves: at most {MAX_MOVES:,} are stored"
        )
    actions = [DRAW] * episode["move_count"]
    for removal in episode["history"][: episode["removal_count"]].tolist():
        actions[removal >> 6] = removal & 63
    return actions
