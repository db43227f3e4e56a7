"""Each move's win probability, for a player who does not know the order of the stock."""

import numpy as np

from pyramid_agents.planner.exact import compute_exact_loss
from pyramid_agents.planner.sampling import MAX_EFFORT, sample_turns
from pyramid_agents.planner.workspace import InformationSet
from pyramid_env.core import apply_action
from pyramid_env.deals.shuffle import MAX_SEED, mix_bits
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.solver.search.depth_first import WON, can_win_order_free
from pyramid_env.solver.search.searcher import get_thread_searcher
from pyramid_env.support.errors import PyramidError, format_value, validate_integer
from pyramid_env.support.stats import compute_wilson_interval

ALWAYS_EXACT = 8  # up to this many unseen cards, the default effort is exact
_SAMPLES = 2000  # the default effort
_STEPS_PER_EFFORT = 1000
_STEPS_PER_VERDICT = 20_000
_MIN_SAMPLES = 16


class Chances(dict[Move, float]):
    """Each legal move's win probability, best first.

    Attributes:
        exact: True for the values of optimal play without peeking, False for estimates.
        intervals: each move's 95% interval, for the sampling error only.
        lean: "high" for estimates that assume that later moves know the stock's order, "none" for
            unbiased ones, and "" if exact.
    """

    def __init__(
        self,
        chances: dict[Move, float],
        intervals: dict[Move, tuple[float, float]] | None = None,
        lean: str = "",
    ) -> None:
        super().__init__(sorted(chances.items(), key=lambda item: -item[1]))
        self.exact, self.lean = intervals is None, lean
        self.intervals = intervals or {move: (chance, chance) for move, chance in self.items()}

    @property
    def best(self) -> Move:
        """The move with the highest probability."""
        if not self:
            raise PyramidError("the game is over: there is no move to choose")
        return next(iter(self))

    def format_chance(self, move: Move) -> str:
        """Like `18.3%` or `about 18% (15 to 21%)`. An exact chance never rounds to 0% or 100%."""
        chance, (low, high) = self[move], self.intervals[move]
        if low == high:
            return f"{chance:.0%}" if chance in (0, 1) else f"{min(max(chance, 0.001), 0.999):.1%}"
        return f"about {chance:.0%} ({np.floor(100 * low):.0f} to {np.ceil(100 * high):.0f}%)"

    def __str__(self) -> str:
        return "\n".join(f"{move.name:<10} {self.format_chance(move)}" for move in self)


def chances(game: Game, seed: int = 0, effort: int | None = None) -> Chances:
    """Each legal move's win probability in `game`, without using the order of the unseen cards.

    Args:
        seed: seeds the shuffles of an estimate.
        effort: the maximum number of shuffles, and of thousands of search steps; the result is
            exact if that suffices. Defaults to 2,000, with up to eight unseen cards always exact.
    """
    if not isinstance(game, Game):
        raise PyramidError(f"game must be a Game, not {format_value(game)}: use Game.parse(text)")
    rng_state = mix_bits(validate_integer("seed", seed, 0, MAX_SEED))
    samples = _SAMPLES if effort is None else validate_integer("effort", effort, 1, MAX_EFFORT)
    rules, info = game.rules, InformationSet(game.board, game.position, game.hidden)
    board, unseen, steps = info.board, game.hidden.bit_count(), samples * _STEPS_PER_EFFORT
    # A face-up card that the position's text left unknown cannot be named in a move.
    known = {card for index, card in enumerate(game.deal.cards) if not game.hidden >> index & 1}
    after = {
        move: apply_action(game.board, game.position, move.action)
        for move in game.legal_moves()
        if known.issuperset(move.cards)
    }
    if not unseen:
        get_verdict = get_thread_searcher().get_verdict
        return Chances({move: float(get_verdict(board, end) == WON) for move, end in after.items()})
    bounds = {m: float(can_win_order_free(info.search, board, p)) for m, p in after.items()}
    is_order_free = rules.passes is None and rules.draw == 1
    if (is_order_free and not rules.clear_all) or not any(bounds.values()):
        return Chances(bounds)  # the stock's order makes no difference
    limit = 2**62 if effort is None and unseen <= ALWAYS_EXACT else steps // 4
    losses = [compute_exact_loss(info, end, 1, limit) for end in after.values()]
    if None not in losses:
        return Chances({move: 1 - (loss or 0.0) for move, loss in zip(after, losses, strict=True)})
    ends = {move: info.list_turn_ends(end) if bounds[move] else [] for move, end in after.items()}
    lean = "none" if is_order_free else "high"
    return _estimate_chances(info, ends, rng_state, samples, steps, lean)


def _estimate_chances(
    info: InformationSet,
    ends: dict[Move, list[int]],
    rng_state: int,
    samples: int,
    steps: int,
    lean: str,
) -> Chances:
    """Value each move by the best turn that it starts, with the same shuffles for all turns."""
    positions = list(dict.fromkeys(end for turns in ends.values() for end in turns))
    limit = min(_STEPS_PER_VERDICT, 100 + steps // (_MIN_SAMPLES * max(1, len(positions))))
    stats = sample_turns(info, positions, rng_state, samples, steps, limit)
    by_end = dict(zip(positions, stats, strict=True))
    values, intervals = dict.fromkeys(ends, (0.0, 0.0)), dict.fromkeys(ends, (0.0, 0.0))
    for move, turns in ends.items():
        for end in turns:
            count, wins, losses, total = by_end[end][["samples", "wins", "losses", "total"]].item()
            # A search that hit its step limit counts as half a win, and widens the interval.
            if (value := ((count + wins - losses) / 2 / count, total)) >= values[move]:
                values[move] = value
                low = compute_wilson_interval(wins, count)[0]
                intervals[move] = low, compute_wilson_interval(count - losses, count)[1]
    # Ties in the win rate are broken by the score, which rewards slack.
    ranked = sorted(values, key=values.__getitem__, reverse=True)
    return Chances({move: values[move][0] for move in ranked}, intervals, lean)
