"""The fraction of deals that are winnable under a rule set, and the causes of the losses."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pyramid_env.board import create_boards
from pyramid_env.core import get_initial_position
from pyramid_env.deals.shuffle import deal_seed
from pyramid_env.rules import Rules
from pyramid_env.solver.batch import validate_iterable, verdicts
from pyramid_env.solver.reasons.explanation import CAUSES, find_loss_cause
from pyramid_env.solver.reasons.locks import filter_unlocked_seeds
from pyramid_env.solver.search.depth_first import LOST, UNKNOWN, WON
from pyramid_env.solver.search.searcher import validate_time_limit
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.parallel import Executor, split_into_chunks
from pyramid_env.support.stats import compute_wilson_interval

_CHUNK_SIZE = 1024


@dataclass(frozen=True)
class Odds:
    """The fraction of deals that can be won with every card visible.

    Attributes:
        winnable: an upper bound, since it includes the `unknown` deals.
        unknown: the number of deals on which the time limit expired.
        causes: the number of lost deals, for each key of `CAUSES` that occurs.
    """

    rules: Rules
    games: int
    winnable: int
    unknown: int
    causes: dict[str, int]

    @property
    def share(self) -> float:
        """`winnable` over `games`."""
        return self.winnable / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% Wilson interval, widened to cover either verdict on the unknown deals."""
        lower = compute_wilson_interval(self.winnable - self.unknown, self.games)[0]
        return lower, compute_wilson_interval(self.winnable, self.games)[1]

    def as_dict(self) -> dict[str, Any]:
        """What `pyramid odds --json` prints: the attributes, `share` and `interval`."""
        extras = {"rules": str(self.rules), "share": self.share, "interval": list(self.interval)}
        return vars(self) | extras

    def __str__(self) -> str:
        low, high = self.interval
        lines = [
            f"{self.rules}: {'at most ' * bool(self.unknown)}{self.share:.2%} of deals can be won "
            f"({self.winnable:,} of {self.games:,}; 95% interval {low:.2%} to {high:.2%})."
        ]
        if self.unknown:
            lines.append(
                f"That counts {self.unknown:,} as winnable that are unknown: time ran out."
            )
        if self.causes:
            lines.append("The rest are lost because:")
        for cause, deals in self.causes.items():
            lines.append(f"{deals / self.games:8.2%}  {CAUSES[cause]} ({deals:,})")
        return "\n".join(lines)


def odds(
    rules: Rules | str = "classic",
    seeds: Iterable[int] = range(10_000),
    time_limit: float | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Odds:
    """Solve the deal of each seed in constant memory, and count the wins and the causes of loss.

    `time_limit` is per deal. `progress` is called with the number of newly finished deals.
    """
    rules = Rules.parse(rules)
    validate_time_limit(time_limit)
    chunks = split_into_chunks(validate_iterable("seeds", seeds), _CHUNK_SIZE)
    total: Counter[str] = Counter()
    for counts in Executor(jobs, ray).map(partial(_count_outcomes, rules, time_limit), chunks):
        total += counts
        if progress:
            progress(counts.total())
    if not total:
        raise PyramidError("seeds is empty: odds needs at least one seed")
    causes = {cause: total[cause] for cause in CAUSES if total[cause]}
    return Odds(rules, total.total(), total["won"] + total["unknown"], total["unknown"], causes)


def _count_outcomes(rules: Rules, time_limit: float | None, seeds: list[int]) -> Counter[str]:
    results = verdicts(seeds, rules, time_limit, jobs=1)
    lost, board = np.array(seeds, np.int64)[results == LOST], create_boards(rules, 1)[0]
    unlocked = filter_unlocked_seeds(board, lost)
    counts = Counter(
        won=int(np.sum(results == WON)),
        unknown=int(np.sum(results == UNKNOWN)),
        locked=len(lost) - unlocked,
    )
    seconds, start = validate_time_limit(time_limit), get_initial_position(board)
    for seed in lost[:unlocked].tolist():
        deal_seed(board, seed)
        counts[find_loss_cause(board, start, time.monotonic() + seconds)] += 1
    return counts
