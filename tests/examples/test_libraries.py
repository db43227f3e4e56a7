import json

import pytest

pytestmark = pytest.mark.slow


# Before training, PQN's share is 0.46 (its values tie, so it removes what it can), and the others'
# are below 0.07.
@pytest.mark.parametrize(
    ("name", "step_count", "min_share"),
    [
        ("pqn", 40_000, 0.5),
        ("sb3_ppo", 48_000, 0.2),
        ("torchrl_ppo", 20_000, 0.2),
        ("torchrl_recurrent", 60_000, 0.1),
        pytest.param("tianshou_dqn", 10_000, 0.2, marks=pytest.mark.overlay),
    ],
)
def test_an_example_enters_the_suite_and_learns(enter_example, name, step_count, min_share):
    assert enter_example(name, step_count) > min_share


def test_jax_trains_several_seeds_in_one_vmap(run_python):
    lines = run_python("examples/jax_a2c.py 30000").splitlines()
    curves = {tuple(map(float, line.split(": ")[-1].split(" -> "))) for line in lines}
    assert len(curves) == 3 and all(first < last for first, last in curves)
    command = "evaluate examples.jax_a2c:Agent --seeds 1000000:1000200 --jobs 1 --json"
    (result,) = json.loads(run_python(f"-m pyramid_cli {command}"))["agents"]
    assert (result["masked_actions"], result["truncated"]) == (0, 0)
    # On these deals random play clears 17.3 cards, and always removing what one can, 22.1.
    assert result["mean_cleared"] > 20


def test_mctx_on_sampled_deals_beats_its_prior(run_python):
    agents = "examples.mctx_search:Agent examples.mctx_search:Prior"
    command = f"-m pyramid_cli evaluate {agents} --seeds 1000000:1000128 --jobs 1 --json"
    result = json.loads(run_python(command))
    search, prior = result["agents"]
    assert (search["masked_actions"], search["truncated"]) == (0, 0)
    assert search["wins"] > prior["wins"] and result["comparisons"][0]["p_value"] < 0.01
