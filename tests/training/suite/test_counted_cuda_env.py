"""Step counting on a CUDA device: emulated on the CPU, and on a GPU if there is one."""

import pytest
import torch

pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")

from env.envs.test_cuda import game_count  # noqa: F401 (a fixture)
from pyramid_env import PyramidError
from pyramid_training.suite import StepBudgetExceeded, Task


def play_until_refused(task, game_count, **options):  # noqa: F811
    envs, remaining_steps = task.make_vector_env(game_count, **options), []
    envs.reset(seed=0)
    with pytest.raises(StepBudgetExceeded):
        while True:
            infos = envs.step((envs.action_masks() * 1).argmax(1))[-1]
            if len(remaining_steps) == 12 and "_is_success" in infos:
                envs.reset(options={"reset_mask": infos["_is_success"]})
            remaining_steps.append(task.remaining_steps if len(remaining_steps) == 9 else None)
    return remaining_steps, task.remaining_steps


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_count_equals_that_on_the_cpu(game_count, mode):  # noqa: F811
    actual, expected = (
        play_until_refused(Task("luck", 24 * game_count), game_count, device=d, autoreset_mode=mode)
        for d in ("cuda", "cpu")
    )
    assert actual == expected
    assert (len(actual[0]) > 24) == (mode == "NextStep")


def test_deals_are_validated_and_states_are_an_aid(game_count):  # noqa: F811
    task = Task("luck")
    envs = task.make_vector_env(game_count, device="cuda")
    with pytest.raises(PyramidError, match="deal=0 is outside the task's pool"):
        envs.reset(options={"deal": torch.arange(game_count, device=envs.device)})
    envs.reset()
    assert not hasattr(envs, "games") and not task.usage.aids
    envs.get_states()
    assert task.usage.aids == {"get_states"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_counting_does_not_synchronize():
    task = Task("luck")
    envs = task.make_vector_env(1024, device="cuda")
    infos = envs.reset(seed=0)[1]
    envs.step(infos["action_mask"].argmax(1))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(40):
            infos = envs.step(infos["action_mask"].argmax(1))[-1]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < task.max_steps - task.remaining_steps < 41 * 1024
