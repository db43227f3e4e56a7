"""Evaluating agents on the same deals, against the solver's bound."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from pyramid_agents import Agent, play_games
from pyramid_agents.agent import AgentWrapper, Setting, annotate_agent_errors, resolve_setting
from pyramid_agents.planner.agent import DEFAULT_EFFORT
from pyramid_env import solver
from pyramid_env.deals.shuffle import validate_seed
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value, validate_integer
from pyramid_env.support.parallel import Executor, check_cancelled
from pyramid_training.evaluation.agent_result import AgentResult, Origin, RunRecord
from pyramid_training.evaluation.blunders import Blunders, classify_fault, find_blunders
from pyramid_training.evaluation.results import Evaluation, deduplicate_names
from pyramid_training.loading.agents import AgentLike, ResolvedAgent, resolve_agent

DEFAULT_GAMES = 10_000
DEFAULT_BETS = 25
MAX_GAMES = 100_000_000  # every deal's result is kept in memory

# On the default deals, which a suite entry plays again for each seed. Each value takes 10 kB.
_standard_verdicts: dict[Rules, np.ndarray] = {}


def evaluate(
    agents: AgentLike | Iterable[AgentLike] | Mapping[str, AgentLike],
    rules: Rules | str = "classic",
    seeds: Sequence[int] = range(DEFAULT_GAMES),
    jobs: int | None = None,
    ray: str | None = None,
    *,
    view: str | None = None,
    auto_play: bool | None = None,
    time_limit: float | None = None,
    blunders: bool = False,
    bets: int = DEFAULT_BETS,
    batch_size: int | None = None,
    agent_seed: int = 0,
    effort: int = DEFAULT_EFFORT,
    trust: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Evaluation:
    """Let each agent play every deal to its end, and ask the solver which deals are winnable.

    Args:
        agents: anything that `load_agent` accepts, a list of those, or a dict of them by name.
        jobs, ray: how many cores to use (all by default), or a Ray cluster's address. An agent
            is shared between workers only if it has `stateless = True`. Any other is called from
            this thread, on the same batches in the same order whatever `jobs` is.
        view, auto_play: the setting. By default, each agent's own.
        time_limit: the solver's seconds for one deal, after which its verdict is unknown.
        blunders: also find why each winnable game was lost.
        bets: how many of each agent's losing moves to classify as bad play or bad luck, of those
            that depended on unseen cards.
        batch_size: the maximum number of games in one call to an agent.
        agent_seed, effort, trust: see `load_agent`.
        progress: called with the number of deals just finished. Each deal counts once for the
            solver and once for each agent.
    """
    rules, seed_array, executor = Rules.parse(rules), _validate_seeds(seeds), Executor(jobs, ray)
    advance = progress or (lambda _: None)
    if batch_size is not None:
        validate_integer("batch_size", batch_size, 1, 2**20)
    bets = validate_integer("bets", bets, 0, MAX_GAMES) if blunders else 0
    resolve = partial(resolve_agent, rules=rules, seed=agent_seed, effort=effort, trust=trust)
    records = _resolve_agents(agents, resolve)
    settings = {
        name: resolve_setting(r.agent, view, auto_play, name) for name, r in records.items()
    }
    is_standard = time_limit is None and np.array_equal(seed_array, np.arange(DEFAULT_GAMES))
    cache = _standard_verdicts if is_standard else {}
    if rules in cache:
        advance(len(seed_array))
    else:
        cache[rules] = solver.verdicts(seed_array, rules, time_limit, jobs, ray, progress=advance)
    verdicts = cache[rules].copy()
    judge = partial(find_blunders, time_limit=time_limit, bets=bets) if blunders else None

    results = []
    for name, record in records.items():
        setting, capabilities = settings[name], record.capabilities
        size = batch_size or validate_integer(
            f"games_per_batch of {name}", capabilities.games_per_batch, 1, 2**63 - 1
        )
        fingerprint = record.get_known_fingerprint()
        batches = (
            (seed_array[start : start + size], verdicts[start : start + size])
            for start in range(0, len(seed_array), size)
        )
        play = partial(
            _play_batch, record.agent, name, capabilities.stateless, rules, setting, judge
        )
        batch_results = []
        for batch_result in (executor if capabilities.stateless else Executor(1)).map(
            play, batches
        ):
            batch_results.append(batch_result)
            advance(len(batch_result.won))
        *arrays, seconds, batch_blunders = zip(*batch_results, strict=True)
        won, cleared, masked, truncated = map(np.concatenate, arrays)
        losses = Blunders.concatenate_batches(batch_blunders, bets) if blunders else None
        if losses and losses.bets:
            faults = executor.map(partial(classify_fault, rules), losses.bets.items())
            losses.table["fault"][np.isin(seed_array, list(losses.bets))] = list(faults)
        origin = Origin(
            spec=record.spec,
            setting_known=capabilities.setting_known,
            agent_seed=int(record.seed),
            effort=int(record.effort),
            time_limit=time_limit and float(time_limit),
            bets=bets,
            version=version("pyramid-env"),
            fingerprint=fingerprint,
            training=record.training,
        )
        run = RunRecord.from_run(record.run, record.training["checkpoint"]) if record.run else None
        outcomes = (won, cleared, masked, truncated)
        results.append(
            AgentResult(name, verdicts, *outcomes, sum(seconds), losses, run, setting, origin)
        )
    return Evaluation(rules, seed_array, verdicts, results)


class _BatchResult(NamedTuple):
    """One batch's part of an `AgentResult`."""

    won: np.ndarray
    cleared: np.ndarray
    masked: np.ndarray
    truncated: np.ndarray
    seconds: float
    blunders: Blunders | None


def _play_batch(
    agent: Agent,
    name: str,
    is_stateless: bool,
    rules: Rules,
    setting: Setting,
    judge: Callable[..., Blunders] | None,
    batch: tuple[np.ndarray, np.ndarray],
) -> _BatchResult:
    seeds, verdicts = batch
    seconds = 0.0

    def time_call(*arguments: Any) -> np.ndarray:
        nonlocal seconds
        check_cancelled()
        start_time = time.perf_counter()
        actions = agent(*arguments)
        seconds += time.perf_counter() - start_time
        return actions

    if is_stateless:  # a warm-up call, so that loading compiled code is not timed
        with annotate_agent_errors(name):
            agent(*Game(int(seeds[0]), rules).as_batch(setting.view))
    played = play_games(AgentWrapper(agent, time_call, name), seeds.tolist(), rules, *setting)
    return _BatchResult(
        played.won,
        played.cleared.astype(np.int8),
        played.masked.sum(axis=1, dtype=np.int16),
        played.truncated,
        seconds,
        judge(played, seeds, verdicts) if judge else None,
    )


def _resolve_agents(
    agents: Any, resolve: Callable[[AgentLike], ResolvedAgent]
) -> dict[str, ResolvedAgent]:
    """The argument `agents` of `evaluate`, by unique names."""
    if isinstance(agents, str) or callable(agents) or not isinstance(agents, Iterable):
        agents = [agents]
    records = list(map(resolve, agents.values() if isinstance(agents, Mapping) else agents))
    if not records:
        raise PyramidError("there is no agent to evaluate: give at least one, such as 'greedy'")
    names = map(str, agents) if isinstance(agents, Mapping) else (each.name for each in records)
    return dict(zip(deduplicate_names(names), records, strict=True))


def _validate_seeds(seeds: Sequence[int]) -> np.ndarray:
    is_list = isinstance(seeds, Sequence) or (isinstance(seeds, np.ndarray) and seeds.ndim == 1)
    if not is_list or len(seeds[:1]) == 0:
        raise PyramidError(
            f"seeds must be one or more, such as range(1000), not {format_value(seeds)}"
        )
    if len(seeds[MAX_GAMES : MAX_GAMES + 1]):
        raise PyramidError(f"one evaluation holds at most {MAX_GAMES:,} deals: split the seeds")
    if isinstance(seeds, range) and validate_seed(seeds[0]) != validate_seed(seeds[-1]):
        return np.fromiter(seeds, np.int64, len(seeds))
    seed_array = np.fromiter(map(validate_seed, seeds), np.int64)
    unique_seeds, counts = np.unique_counts(seed_array)
    if counts.max() > 1:
        raise PyramidError(
            f"seeds holds {unique_seeds[counts.argmax()]} twice or more, "
            "which would make the intervals too narrow"
        )
    return seed_array
