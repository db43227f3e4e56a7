import pytest

from pyramid_env.support.stats import compute_wilson_interval


# The roots of (share - p)**2 = 1.96**2 * p * (1 - p) / games.
@pytest.mark.parametrize(
    ("wins", "games", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_wilson_intervals_match_known_values(wins, games, interval):
    assert compute_wilson_interval(wins, games) == pytest.approx(interval, abs=5e-5)


def test_an_interval_always_holds_its_share():
    assert compute_wilson_interval(0, 0) == (0, 1)
    for games in range(1, 200):
        assert compute_wilson_interval(0, games)[0] == 0
        assert compute_wilson_interval(games, games)[1] == 1
