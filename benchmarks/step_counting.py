"""The cost of the suite's step counting, as a share of a vector step at 256 games."""

import time

import gymnasium as gym

from pyramid_env import TASK_IDS
from pyramid_training.suite import Task

GAME_COUNT, STEP_COUNT, REPEAT_COUNT = 256, 100, 300


def time_steps(envs, snapshot, trajectory):
    envs.unwrapped.restore(snapshot)
    start_time = time.perf_counter()
    for actions in trajectory:
        envs.step(actions)
    return (time.perf_counter() - start_time) / len(trajectory)


def measure_counting(mode):
    plain = gym.make_vec(TASK_IDS["classic"], GAME_COUNT, autoreset_mode=mode)
    counted = Task("classic", 10**12).make_vector_env(GAME_COUNT, autoreset_mode=mode)
    infos = plain.reset(seed=0)[1]
    snapshot, trajectory = plain.unwrapped.snapshot(), []
    for _ in range(STEP_COUNT):
        trajectory.append(infos["action_mask"].argmax(axis=1))
        infos = plain.step(trajectory[-1])[-1]
    pairs = [
        [time_steps(envs, snapshot, trajectory) for envs in (plain, counted)]
        for _ in range(REPEAT_COUNT)
    ]
    plain_seconds, counted_seconds = map(min, zip(*pairs, strict=True))
    print(
        f"{mode}: {1e6 * plain_seconds:.1f} µs a step plain, {1e6 * counted_seconds:.1f} µs "
        f"counted: {counted_seconds / plain_seconds - 1:+.1%}"
    )


if __name__ == "__main__":
    for mode in "NextStep", "SameStep":
        measure_counting(mode)
