"""Pure functions on arrays of states, for search."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from pyramid_env.board import ACTION_COUNT, BOARD, DRAW
from pyramid_env.cards import DECK
from pyramid_env.deals.deal import Deal
from pyramid_env.deals.shuffle import MAX_SEED, mix_bits
from pyramid_env.envs.batch import create_episodes, pack_game_deal, parse_start
from pyramid_env.envs.episode import write_observation
from pyramid_env.envs.options import Options
from pyramid_env.envs.states import (
    METADATA,
    STATE_BYTES,
    STATE_WORDS,
    SUIT_PLANES,
    TERMINATED_SHIFT,
    create_state,
    encode_settings,
    load_state,
    sample_state,
    start_state,
    step_state,
)
from pyramid_env.game import Game
from pyramid_env.observation import VIEWS, Observation, get_row_size, join_rows, split_rows
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    PyramidError,
    convert_to_array,
    validate_choice,
    validate_integer,
)
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.parallel import map_shards, resolve_job_count

MAX_STATES = 2**27  # in one call: 8 GiB
MIN_STATES_PER_THREAD = 2048


class Simulator:
    """The game as pure functions of states. A state is a uint8 (64,) array.

    Every method takes any leading axes, written `...`, and leaves its arguments unchanged.
    `rules`, `view`, `reward` and `auto_play` are the environments' options, and `jobs` is the
    maximum number of threads, by default one for each core. There is no step limit.
    """

    def __init__(
        self,
        rules: Rules | str = "classic",
        view: str = "memory",
        reward: str = "win",
        auto_play: bool = False,
        jobs: int | None = None,
    ) -> None:
        self._options = Options.parse(rules, view=view, reward=reward, auto_play=auto_play)
        self._template = create_episodes(self._options, 1)
        self._jobs = resolve_job_count(jobs)

    @property
    def rules(self) -> Rules:
        return self._options.rules

    @property
    def view(self) -> str:
        return self._options.view

    @property
    def reward(self) -> str:
        return self._options.reward

    @property
    def auto_play(self) -> bool:
        return self._options.auto_play

    @property
    def settings(self) -> int:
        """The options as `envs.states.configure_episode` takes them."""
        return encode_settings(self._template[0])

    def create_states(self, seeds: Any) -> np.ndarray:
        """uint8 (..., 64): the first state of each seed, `Deal` or text, or the state of a `Game`.

        Under `auto_play` the forced moves are made, as in a reset.
        """
        if isinstance(seeds, range):
            _validate_count(len(seeds[: MAX_STATES + 1]))
        starts = convert_to_array(seeds)
        if starts.dtype.kind in "iu":
            flat = _convert_integers("seeds", starts, MAX_SEED).ravel()
            words = np.empty((_validate_count(flat.size), STATE_WORDS), np.int64)
            self._run_kernel(_create_states, flat, words)
        else:
            starts, scratch = np.array(seeds, object), self._template.copy()[0]
            words = np.empty((starts.size, STATE_WORDS), np.int64)
            for deal, state in zip(starts.flat, words, strict=True):
                if isinstance(start := parse_start(deal, self.rules), Game):
                    pack_game_deal(start, state)
                    start_state(scratch, start.position, state)
                    state[METADATA] |= start.over << TERMINATED_SHIFT
                else:
                    create_state(scratch, start, state)
        return words.view(np.uint8).reshape(*starts.shape, STATE_BYTES)

    def get_observations(
        self, states: np.ndarray, view: str | None = None
    ) -> tuple[Observation, np.ndarray]:
        """The observations, int16 (..., width) by key, and the action masks, bool (..., 46).

        `view` overrides the simulator's, for instance to show the stock to a critic.
        """
        words, shape = _flatten_states(states)
        template = self._template.copy()
        template["view_index"] = VIEWS.index(
            self.view if view is None else validate_choice("view", view, VIEWS)
        )
        row_size = get_row_size(self.rules)
        rows = np.empty((len(words), row_size), np.int16)
        masks, valid = np.empty((len(words), ACTION_COUNT), np.int8), np.empty(len(words), np.bool_)
        self._run_kernel(_observe_states, words, rows, masks, valid, template=template)
        self._require_valid_states(valid, shape)
        observations = split_rows(self.rules, rows.reshape(*shape, row_size))
        return observations, masks.view(np.bool_).reshape(*shape, ACTION_COUNT)

    def apply_actions(
        self, states: np.ndarray, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next states, the rewards, float64 (...), and `terminated`, bool (...).

        `actions` are integers whose shape broadcasts with the states' leading axes. A finished
        game, or a masked action, leaves the state as it is and has reward 0.
        """
        words, state_shape = _flatten_states(states)
        actions = _convert_integers("actions", actions, DRAW)
        try:
            shape = np.broadcast_shapes(state_shape, actions.shape)
        except ValueError:
            raise PyramidError(
                f"actions.shape={actions.shape} does not match the states' axes {state_shape}"
            ) from None
        count = _validate_count(prod(shape))
        next_words = np.empty((*shape, STATE_WORDS), np.int64)
        next_words[...] = words.reshape(*state_shape, STATE_WORDS)
        flat_actions = np.empty(shape, np.int64)
        flat_actions[...] = actions
        rewards, (terminated, valid) = np.empty(count), np.empty((2, count), np.bool_)
        flat_words = next_words.reshape(count, STATE_WORDS)
        self._run_kernel(_step_states, flat_words, flat_actions.ravel(), rewards, terminated, valid)
        self._require_valid_states(valid, shape)
        return next_words.view(np.uint8), rewards.reshape(shape), terminated.reshape(shape)

    def sample_states(
        self, observations: Mapping[str, np.ndarray], sample_count: int, seed: Any
    ) -> np.ndarray:
        """uint8 (..., sample_count, 64): states that give `observations`, which have axes `...`.

        The observations are in the memory or open view. Each sample has the unseen cards in an
        independent, uniformly random order. `seed` is one integer, or one for each observation:
        then an observation's samples do not depend on the rest of the batch.
        """
        sample_count = validate_integer("sample_count", sample_count, 1, MAX_STATES)
        rows, shape = _flatten_observations(self.rules, observations)
        _validate_count(len(rows) * sample_count)
        seeds = _convert_integers("seed", seed, MAX_SEED)
        if seeds.shape not in ((), shape):
            raise PyramidError(f"seed must have shape () or {shape}, not {seeds.shape}")
        seeds = seeds.ravel() if seeds.ndim else mix_bits(int(seeds)) ^ np.arange(len(rows))
        words = np.empty((len(rows), sample_count, STATE_WORDS), np.int64)
        valid = np.empty(len(rows), np.bool_)
        arrays = rows, np.empty_like(rows), seeds, words, valid
        self._run_kernel(_sample_states, *arrays, state_count=len(rows) * sample_count)
        if not valid.all():
            raise PyramidError(
                f"observations{_format_index(valid, shape)} is not a position under {self.rules} "
                'in the "memory" or "open" view'
            )
        return words.view(np.uint8).reshape(*shape, sample_count, STATE_BYTES)

    def is_winnable(self, states: np.ndarray) -> np.ndarray:
        """bool (...): whether each game can still be won, or has been."""
        from pyramid_env.envs.labels import compute_winnable

        boards, positions, shape = self._load_states(states)
        return compute_winnable(boards, positions, self._jobs).reshape(shape)

    def get_winning_actions(self, states: np.ndarray, effort: int | None = None) -> np.ndarray:
        """bool (..., 46): the legal actions after which each game can be won.

        With `effort`, each search stops after that many steps, and an undecided action is True.
        """
        from pyramid_env.envs.labels import compute_winning_actions

        boards, positions, shape = self._load_states(states)
        labels = compute_winning_actions(boards, positions, effort, self._jobs)
        return labels.reshape(*shape, ACTION_COUNT)

    def get_games(self, states: np.ndarray) -> Any:
        """Each state as a `Game` with no earlier moves, in lists nested as the leading axes are."""
        _, positions, shape = self._load_states(states)
        planes = _flatten_states(states)[0][:, SUIT_PLANES:, None]
        decks = (1 << np.arange(6)) @ (planes >> np.arange(self.rules.deck_size) & 1) - 4
        games = np.empty(len(positions), object)
        for index, deck in enumerate(decks.tolist()):
            games[index] = Game(Deal(tuple(DECK[card] for card in deck)), self.rules)
            games[index].positions = [int(positions[index])]
        return games.reshape(shape).tolist()

    def _load_states(self, states: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        words, shape = _flatten_states(states)
        boards, positions = np.empty(len(words), BOARD), np.empty(len(words), np.int64)
        valid = np.empty(len(words), np.bool_)
        self._run_kernel(_load_states, words, boards, positions, valid)
        self._require_valid_states(valid, shape)
        return boards, positions, shape

    def _run_kernel(
        self,
        kernel: Callable[..., None],
        *arrays: np.ndarray,
        template: np.ndarray | None = None,
        state_count: int = 0,
    ) -> None:
        """Call `kernel` on shards of `arrays`, each with a scratch episode of its own."""
        scratch = (self._template if template is None else template).view(np.uint8)
        thread_count = min(self._jobs, (state_count or len(arrays[0])) // MIN_STATES_PER_THREAD)
        map_shards(
            lambda *shard: kernel(scratch.copy().view(self._template.dtype), *shard),
            arrays,
            max(1, thread_count),
        )

    def _require_valid_states(self, valid: np.ndarray, shape: tuple[int, ...]) -> None:
        if not valid.all():
            raise PyramidError(
                f"states{_format_index(valid, shape)} is not a state under {self.rules}: states "
                "come from a Simulator or from get_states(), under the same rules"
            )


def _format_index(valid: np.ndarray, shape: tuple[int, ...]) -> str:
    return str(list(map(int, np.unravel_index(valid.argmin(), shape)))) if shape else ""


def _validate_count(count: int) -> int:
    return validate_integer("the number of states in one call", count, 0, MAX_STATES)


def _convert_integers(name: str, values: Any, maximum: int) -> np.ndarray:
    """`values` as a new int64 array, with every entry from 0 to `maximum`."""
    array = convert_to_array(values)
    if array.dtype.kind not in "iu" and (array.size or array.dtype == object):
        raise PyramidError(f"{name} must be integers from 0 to {maximum}, not {array.dtype} values")
    if array.size:
        validate_integer(name, int(array.min()), 0, maximum)
        validate_integer(name, int(array.max()), 0, maximum)
    return array.astype(np.int64)


def _flatten_states(states: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """`states` as int64 (count, 8), which may share its memory, and their leading axes."""
    array = convert_to_array(states)
    if array.dtype != np.uint8 or array.shape[-1:] != (STATE_BYTES,):
        raise PyramidError(
            f"states must be uint8 of shape (..., {STATE_BYTES}), "
            f"not {array.dtype} of shape {array.shape}"
        )
    _validate_count(array.size // STATE_BYTES)
    words = np.ascontiguousarray(array).reshape(-1, STATE_BYTES).view(np.int64)
    # Numba would compile the kernels again for a read-only or unaligned array.
    return words if words.flags.behaved else words.copy(), array.shape[:-1]


def _flatten_observations(rules: Rules, observations: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """`observations` as int16 (count, row size) rows, and their leading axes."""
    if not isinstance(observations, Mapping):
        return join_rows(rules, observations), ()  # raises
    arrays = {key: np.atleast_1d(convert_to_array(value)) for key, value in observations.items()}
    shape = arrays["pyramid"].shape[:-1] if "pyramid" in arrays else ()
    flat = {
        key: array.reshape(prod(shape), array.shape[-1])
        if array.shape[:-1] == shape
        else array[None, None]
        for key, array in arrays.items()
    }
    return join_rows(rules, flat), shape


@compile_kernel
def _create_states(scratch: np.ndarray, seeds: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(states)):
        create_state(scratch[0], seeds[index], states[index])


@compile_kernel
def _observe_states(
    scratch: np.ndarray, states: np.ndarray, rows: np.ndarray, masks: np.ndarray, valid: np.ndarray
) -> None:
    for index in range(len(states)):
        valid[index] = load_state(scratch[0], states[index])
        write_observation(scratch[0], rows[index], masks[index])


@compile_kernel
def _step_states(
    scratch: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    valid: np.ndarray,
) -> None:
    for index in range(len(states)):
        rewards[index], valid[index] = step_state(scratch[0], states[index], actions[index])
        terminated[index] = scratch[0].terminated


@compile_kernel
def _sample_states(
    scratch: np.ndarray,
    rows: np.ndarray,
    scratch_rows: np.ndarray,
    seeds: np.ndarray,
    states: np.ndarray,
    valid: np.ndarray,
) -> None:
    for index in range(len(rows)):
        for sample in range(states.shape[1]):
            seed, state = mix_bits(seeds[index]) ^ sample, states[index, sample]
            valid[index] = sample_state(scratch[0], rows[index], scratch_rows[index], seed, state)


@compile_kernel
def _load_states(
    scratch: np.ndarray,
    states: np.ndarray,
    boards: np.ndarray,
    positions: np.ndarray,
    valid: np.ndarray,
) -> None:
    for index in range(len(states)):
        valid[index] = load_state(scratch[0], states[index])
        boards[index], positions[index] = scratch[0].board, scratch[0].position
