import pytest


@pytest.fixture
def hard_deal(monkeypatch):
    """A seed and rules whose verdict takes a second or more."""
    # The prefix search compiles on its first use, which would fall inside a timed block.
    monkeypatch.setattr("pyramid_env.solver.search.searcher._PREFIX_LENGTHS", {})
    return 1_000_039, "clear-all,passes=9,draw=3,rows=5"
