"""Confidence intervals for a proportion."""

from math import sqrt

from pyramid_env.support.errors import validate_integer

_Z = 1.959963984540054  # the 97.5th percentile of the standard normal distribution


def compute_wilson_interval(wins: int, games: int) -> tuple[float, float]:
    """The 95% Wilson score interval for `wins / games`; (0, 1) if `games` is 0."""
    games = validate_integer("games", games, 0, 2**63)
    wins = validate_integer("wins", wins, 0, games)
    if not games:
        return 0.0, 1.0
    center = (wins + _Z**2 / 2) / (games + _Z**2)
    half_width = _Z * sqrt(wins * (games - wins) / games + _Z**2 / 4) / (games + _Z**2)
    # Rounding errors must not exclude a proportion of exactly 0 or 1.
    return center - half_width if wins else 0.0, center + half_width if wins < games else 1.0
