import pytest


@pytest.mark.slow
@pytest.mark.overlay
def test_rllib_enters_the_suite_and_learns(enter_example, ray_on_loopback):
    assert enter_example("rllib_ppo", 28_000, ray_on_loopback) > 0.2
