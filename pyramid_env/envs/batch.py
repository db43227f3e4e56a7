"""A batch of episodes. The single, vector and stable-baselines3 environments are adapters on it."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyramid_env.board import ACTION_COUNT, DRAW, create_boards
from pyramid_env.cards import DECK
from pyramid_env.core import get_initial_position
from pyramid_env.deals.deal import Deal, DealLike
from pyramid_env.deals.shuffle import validate_seed
from pyramid_env.envs import episode
from pyramid_env.envs.options import Options, encode_seed_pool, validate_reset_seed
from pyramid_env.envs.states import STATE_WORDS, pack_deal, pack_episodes
from pyramid_env.game import Game
from pyramid_env.observation import VIEWS, get_row_size
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    IllegalMove,
    PyramidError,
    convert_to_array,
    format_value,
    validate_integer,
)
from pyramid_env.support.parallel import map_shards

MAX_GAMES = 2**22
MAX_LOST_DEALS = 2000  # consecutive unwinnable deals, after which `winnable_only` raises
MIN_GAMES_PER_THREAD = 4096  # with fewer, waking a thread takes about as long as it saves


class StepResult(NamedTuple):
    """The output of `Batch.step`."""

    rows: np.ndarray  # int16 (games, row size): see `pyramid_env.observation`
    masks: np.ndarray  # int8 (games, 46)
    rewards: np.ndarray  # float64 (games,)
    outcomes: np.ndarray  # uint8 (games,): the outcome bits of `episode.py`


@dataclass(eq=False, slots=True)
class Snapshot:
    """A copy of a batch's state, its deal streams included. Restoring does not modify it."""

    options: Options
    size: int
    episodes: np.ndarray = field(repr=False)  # as bytes: NumPy copies records a field at a time
    pending_reset_indices: np.ndarray = field(repr=False)
    start_games: dict[int, Game] = field(repr=False)
    rule_overrides: dict[int, Rules] = field(repr=False)
    rng: np.random.Generator | None = field(repr=False)


class Batch:
    """`size` games under the same options, on up to `jobs` threads.

    Methods take `games` as an int64 array of indices.
    """

    def __init__(self, size: int, options: Options, jobs: int = 1) -> None:
        self.size = validate_integer("num_envs", size, 1, MAX_GAMES)
        self.options, self.jobs = options, jobs
        self.all_indices = np.arange(self.size)
        self.episodes = create_episodes(options, self.size)
        self.episodes["stream"] = np.random.default_rng().integers(2**63, size=self.size)
        self.pool = encode_seed_pool(options.seeds)
        self.is_started = False  # whether the games have been reset at least once
        self.pending_reset_indices = self.all_indices  # the games that need a new deal
        self.rng: np.random.Generator | None = None  # a user's `np_random`, until the next seed
        # By index, the last start that was given as cards. Until it gets a seed again, that game
        # reports its deals as text, since Gymnasium can't batch infos that mix numbers and text.
        self._start_games: dict[int, Game] = {}
        self._rule_overrides: dict[int, Rules] = {}  # by index, in place of `options.rules`
        self._thread_count = max(1, min(jobs, self.size // MIN_GAMES_PER_THREAD))

    def reset(
        self,
        games: np.ndarray,
        seeds: Sequence[int | None] | None = None,
        deals: Sequence[DealLike | Game] | None = None,
        rules: Sequence[Rules | str] | None = None,
    ) -> None:
        """Start new episodes in `games`. The other arguments have one entry for each of them.

        `seeds` restart the deal streams, `deals` replace the streams' next deals, and `rules`
        apply to this episode and the later ones. After an error, no game has changed.
        """
        seeded_games, new_rules, starts = games[:0], {}, None
        if seeds is not None:
            streams, has_seed = convert_reset_seeds(seeds)
            seeded_games = games[has_seed]
        if rules is not None:
            new_rules = dict(zip(games.tolist(), map(self._parse_rules, rules), strict=True))
        if deals is not None:
            game_rules = self._list_rules(games, new_rules)
            starts = [parse_start(*pair) for pair in zip(deals, game_rules, strict=True)]

        backup = self.episodes[games] if self.options.winnable_only else None
        if len(seeded_games):
            self.episodes["stream"][seeded_games] = streams[has_seed]
        elif self.rng is not None:
            self.episodes["stream"][games] = self.rng.integers(2**63, size=len(games))
        if starts is None:
            try:
                self._sample_seeds(games, new_rules)
            except BaseException:
                if backup is not None:
                    self.episodes[games] = backup
                raise

        if new_rules:
            self._rule_overrides |= new_rules
            for rule_set, group in _group_by_rules(new_rules).items():
                self.episodes["board"][group] = create_boards(rule_set, 1)
        if len(seeded_games):
            self.rng = None
            for game in seeded_games.tolist() if self._start_games else ():
                self._start_games.pop(game, None)
        if starts is not None:
            self._set_starts(games, starts)
        episode.start_episodes(self.episodes, games)
        self.is_started = True
        if len(games) == self.size:
            self.pending_reset_indices = games[:0]
        else:
            is_pending = np.zeros(self.size, np.bool_)
            is_pending[self.pending_reset_indices], is_pending[games] = True, False
            self.pending_reset_indices = is_pending.nonzero()[0]

    def set_step_limit(self, max_episode_steps: int) -> None:
        self.options = replace(self.options, max_episode_steps=max_episode_steps)
        self.episodes["step_limit"] = max_episode_steps

    def validate_actions(self, actions: Any) -> np.ndarray:
        """A user's actions as `step` takes them. A game that needs a reset gets one instead."""
        values, pending = convert_to_array(actions), self.pending_reset_indices
        if values.dtype == object and values.shape == (self.size,):  # None as a placeholder
            values = values.copy()
            values[pending] = 0
            values = convert_to_array(values.tolist())
        if values.shape != (self.size,) or values.dtype.kind not in "iu":
            raise PyramidError(
                f"actions must be integers of shape ({self.size},), one for each game, "
                f"not {values.dtype} of shape {values.shape}"
            )
        result = values.astype(np.int64)
        result[pending] = 0
        largest = result.view(np.uint64).argmax()  # as unsigned, a negative number is the largest
        if not 0 <= result[largest] <= DRAW:
            validate_integer(f"the action for game {largest}", int(values[largest]), 0, DRAW)
        result[pending] = episode.RESTART if self.options.winnable_only else episode.RESET
        if self.options.on_illegal == "raise":
            masks = self.get_masks()
            for game in np.flatnonzero(~masks[self.all_indices, result] & (result >= 0)):
                raise IllegalMove(
                    f"action {result[game]} is masked in game {game}: "
                    f"choose from {np.flatnonzero(masks[game]).tolist()}"
                )
        return result

    def step(self, actions: np.ndarray, out: StepResult | None = None) -> StepResult:
        """Apply `actions`, int64 (games,), and return new arrays or fill `out`.

        A finished game must get `NO_OP` until it is dealt again, or be in `pending_reset_indices`.
        """
        if len(self.pending_reset_indices):
            if self.options.winnable_only:
                self._sample_seeds(self.pending_reset_indices, {})
            self.pending_reset_indices = self.pending_reset_indices[:0]
        result = out or StepResult(
            *self._allocate_observations(), np.empty(self.size), np.empty(self.size, np.uint8)
        )
        kernel = partial(episode.step_episodes, self.pool)
        map_shards(kernel, (self.episodes, actions, *result), self._thread_count)
        return result

    def get_observations(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, int16 (games, row size), and the masks, int8 (games, 46)."""
        arrays = self._allocate_observations()
        map_shards(episode.write_all_observations, (self.episodes, *arrays), self._thread_count)
        return arrays

    def reset_finished(self, games: np.ndarray, step: StepResult) -> None:
        """Deal `games` again, and overwrite their rows and masks in `step`."""
        self._sample_seeds(games, {})
        episode.start_episodes(self.episodes, games)
        episode.write_observations(self.episodes, games, step.rows, step.masks)

    def get_masks(self) -> np.ndarray:
        """The legal actions: bool (games, 46)."""
        masks = np.empty((self.size, ACTION_COUNT), np.bool_)
        episode.write_masks(self.episodes, masks)
        return masks

    def get_final_infos(self, games: np.ndarray) -> dict[str, np.ndarray]:
        """The final info of `games`. Each array has shape (size,), and is zero for other games."""
        won = np.zeros(self.size, np.bool_)
        cleared, deals = np.zeros(self.size, np.int64), np.zeros(self.size, np.int64)
        episode.write_results(self.episodes, games, won, cleared, deals)
        if self._start_games and not self._start_games.keys().isdisjoint(games.tolist()):
            deals = np.full(self.size, None, object)
            deals[games] = [_format_start(self._get_start_game(game)) for game in games]
        return {"is_success": won, "cleared": cleared, "deal": deals}

    def get_states(self) -> np.ndarray:
        """uint8 (games, 64): see `states.py`."""
        states = np.empty((self.size, STATE_WORDS), np.int64)
        for index, start in self._start_games.items():
            pack_game_deal(start, states[index])
        pack_episodes(self.episodes[:1].copy(), self.episodes, states)
        return states.view(np.uint8)

    def get_game(self, index: int) -> Game:
        """A copy of one game, with all its moves."""
        game = self._get_start_game(index)
        for action in episode.list_episode_actions(self.episodes[index]):
            game.play(action)
        return game

    def get_render_game(self, index: int) -> Game:
        """A copy of one game with only its last move, which is all that rendering needs."""
        record, game = self.episodes[index], self._get_start_game(index)
        if record["move_count"]:
            game.positions, game.moves = [int(record["previous_position"])], []
            game.play(int(record["last_action"]))
        return game

    def create_snapshot(self) -> Snapshot:
        episodes = np.empty(self.episodes.nbytes, np.uint8)
        map_shards(np.copyto, (episodes, self.episodes.view(np.uint8)), self._thread_count)
        return Snapshot(
            self.options,
            self.size,
            episodes,
            self.pending_reset_indices,
            self._start_games.copy(),
            self._rule_overrides.copy(),
            self.rng and deepcopy(self.rng),
        )

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        if not isinstance(snapshot, Snapshot):
            raise PyramidError(
                f"snapshot must come from snapshot(), not be {format_value(snapshot)}"
            )
        if snapshot.size != self.size:
            raise PyramidError(f"the snapshot has {snapshot.size} games, not {self.size}")
        if snapshot.options is not self.options:
            for name, value in vars(snapshot.options).items():
                if name != "render_mode" and value != (expected := getattr(self.options, name)):
                    raise PyramidError(
                        f"the snapshot has {name}={format_value(value)}, "
                        f"and this environment has {format_value(expected)}"
                    )
        map_shards(np.copyto, (self.episodes.view(np.uint8), snapshot.episodes), self._thread_count)
        self.is_started, self.pending_reset_indices = True, snapshot.pending_reset_indices
        self._start_games = snapshot.start_games.copy()
        self._rule_overrides = snapshot.rule_overrides.copy()
        self.rng = snapshot.rng and deepcopy(snapshot.rng)

    def _allocate_observations(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.empty((self.size, get_row_size(self.options.rules)), np.int16)
        return rows, np.empty((self.size, ACTION_COUNT), np.int8)

    def _get_rules(self, index: int) -> Rules:
        return self._rule_overrides.get(index, self.options.rules)

    def _list_rules(self, games: np.ndarray, new_rules: dict[int, Rules]) -> list[Rules]:
        return [new_rules.get(game) or self._get_rules(game) for game in games.tolist()]

    def _parse_rules(self, value: Rules | str) -> Rules:
        rules, expected = Rules.parse(value), self.options.rules
        if (rules.rows, rules.target) != (expected.rows, expected.target):
            raise PyramidError(
                f"rules={rules} would change the observation space: this environment needs "
                f"rows={expected.rows} and target={expected.target}"
            )
        return rules

    def _get_start_game(self, index: int) -> Game:
        """A copy of the game that an episode started from."""
        seed = self.episodes["seed"][index]
        return self._start_games[index].copy() if seed < 0 else Game(seed, self._get_rules(index))

    def _set_starts(self, games: np.ndarray, starts: list[Game | int]) -> None:
        self.episodes["seed"][games] = [
            -1 if isinstance(start, Game) else start for start in starts
        ]
        boards, positions = self.episodes["board"], self.episodes["position"]
        for game, start in zip(games.tolist(), starts, strict=True):
            if isinstance(start, Game):
                self._start_games[game] = start
                boards[game], positions[game] = start.board, start.position
            else:
                self._start_games.pop(game, None)

    def _sample_seeds(self, games: np.ndarray, new_rules: dict[int, Rules]) -> None:
        if not self.options.winnable_only:
            episode.sample_seeds(self.episodes, games, self.pool)
            return
        episodes = self.episodes[games]  # a copy, so that an error changes nothing
        groups = _group_by_rules(dict(enumerate(self._list_rules(games, new_rules))))
        for rules, group in groups.items():
            self._sample_winnable_seeds(episodes, np.array(group), rules)
        self.episodes[games] = episodes

    def _sample_winnable_seeds(self, episodes: np.ndarray, games: np.ndarray, rules: Rules) -> None:
        from pyramid_env.solver import winnable

        remaining, loss_counts = games, np.zeros(len(episodes), np.int64)
        while len(remaining):
            # Until one game has a winnable deal, sample for it alone: unwinnable rules fail sooner.
            sampled = remaining[:1] if len(remaining) == len(games) else remaining
            episode.sample_seeds(episodes, sampled, self.pool)
            won = winnable(episodes["seed"][sampled], rules, jobs=1)
            loss_counts[sampled[~won]] += 1
            remaining = np.setdiff1d(remaining, sampled[won], assume_unique=True)
            if loss_counts.max() >= MAX_LOST_DEALS:
                raise PyramidError(
                    f"winnable_only=True sampled no winnable deal in {MAX_LOST_DEALS} attempts "
                    f"under {rules}: use easier rules, other seeds, or winnable_only=False"
                )


def create_episodes(options: Options, count: int) -> np.ndarray:
    """A (count,) array of `EPISODE` with `options` set and no cards dealt."""
    episodes = np.zeros(count, episode.EPISODE)
    episodes["board"] = create_boards(options.rules, 1)
    episodes["view_index"] = VIEWS.index(options.view)
    episodes["auto_play"] = options.auto_play
    episodes["reward_cards"] = options.reward == "cards"
    episodes["step_limit"] = options.max_episode_steps
    return episodes


def pack_game_deal(game: Game, state: np.ndarray) -> None:
    pack_deal(np.array([DECK.index(card) for card in game.deal.cards], np.int8), state)


def _group_by_rules(rules: dict[int, Rules]) -> dict[Rules, list[int]]:
    groups = defaultdict(list)
    for index, rule_set in rules.items():
        groups[rule_set].append(index)
    return groups


def parse_start(deal: DealLike | Game, rules: Rules) -> Game | int:
    """The `deal` option of `reset`, as a seed or as a game under `rules`."""
    if isinstance(deal, int | np.integer):
        return validate_seed(deal)
    if isinstance(deal, str):
        deal = Game.parse(deal, rules)
    elif not isinstance(deal, Game):
        return Game(Deal.resolve(deal, rules), rules)
    deal.require_known_order()
    if deal.rules != rules:
        raise PyramidError(f"deal is a game under {deal.rules}, and must be under {rules}")
    return deal.copy()


def _format_start(start: Game) -> str:
    is_initial = start.position == get_initial_position(start.board)
    return str(start.deal) if is_initial else start.as_text()


def convert_reset_seeds(seeds: Sequence[int | None]) -> tuple[np.ndarray, np.ndarray]:
    """The RNG state that each of `reset`'s seeds starts, as int64, and which seeds are not None."""
    if isinstance(seeds, range) and seeds.step == 1 and seeds.start >= 0:
        streams = np.arange(len(seeds), dtype=np.uint64) + np.uint64(seeds.start % 2**64)
        return streams.view(np.int64), np.ones(len(seeds), np.bool_)
    values = [0 if seed is None else validate_reset_seed(seed) % 2**64 for seed in seeds]
    has_seed = [seed is not None for seed in seeds]
    return np.array(values, np.uint64).view(np.int64), np.array(has_seed, np.bool_)
