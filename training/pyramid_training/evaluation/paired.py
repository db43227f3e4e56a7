"""The paired comparison of two agents, from the deals that exactly one of them wins."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from pyramid_training.evaluation.spread import NORMAL_QUANTILE


@dataclass(frozen=True)
class Comparison:
    """Two agents' wins on `games` shared deals, of which only `first` won `only_first`."""

    first: str
    second: str
    games: int
    only_first: int
    only_second: int

    @property
    def difference(self) -> float:
        """The first agent's win rate minus the second's."""
        return (self.only_first - self.only_second) / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Agresti and Min's 95% interval, which adds half a game to each of the four outcomes."""
        net_wins, games = self.only_first - self.only_second, self.games + 2
        variance = self.only_first + self.only_second + 1 - net_wins**2 / games
        margin = NORMAL_QUANTILE * sqrt(variance)
        return max(-1.0, (net_wins - margin) / games), min(1.0, (net_wins + margin) / games)

    @property
    def p_value(self) -> float:
        """McNemar's exact test: the two-sided binomial test on the discordant deals."""
        discordant_count = self.only_first + self.only_second
        counts = np.arange(1, min(self.only_first, self.only_second) + 1)
        log_binomials = np.append(0.0, np.log((discordant_count - counts + 1) / counts).cumsum())
        return min(1.0, 2 * float(np.exp(log_binomials - discordant_count * log(2)).sum()))
