"""Steps per second of the environments, beside Gymnasium's CartPole.

Each replays recorded random legal actions, so that sampling is not timed. Resets are timed.
With `search`, it times `snapshot` and `restore` beside a step instead.
"""

import sys
import time
import timeit

import gymnasium as gym
import numpy as np

import pyramid_env

ROUND_COUNT = 7


def sample_actions(env, info, rng):
    if "action_mask" not in info:
        return rng.integers(2, size=env.action_space.shape)
    masks = info["action_mask"]
    return (rng.integers(1, 2**15, masks.shape, np.int16) * masks).argmax(-1)


def record_single(env_id, steps=50_000):
    """Record `steps` actions. Returns a function that replays them and returns steps per second."""
    env, rng, actions = gym.make(env_id), np.random.default_rng(0), []
    _, info = env.reset(seed=0)
    for _ in range(steps):
        actions.append(int(sample_actions(env, info, rng)))
        _, _, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            _, info = env.reset()

    def replay_steps():
        env.reset(seed=0)
        start = time.perf_counter()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps / (time.perf_counter() - start)

    return replay_steps


def record_vector(env_id, games=4096, steps=500, **options):
    env, rng, actions = gym.make_vec(env_id, games, **options), np.random.default_rng(0), []
    _, info = env.reset(seed=0)
    for _ in range(steps):
        actions.append(sample_actions(env, info, rng))
        info = env.step(actions[-1])[-1]

    def replay_steps():
        env.reset(seed=0)
        start = time.perf_counter()
        for action in actions:
            env.step(action)
        return games * steps / (time.perf_counter() - start)

    return replay_steps


def measure_rates(replays):
    """The median rate of each replay. They are interleaved, so that noise affects all equally."""
    return np.median([[replay() for replay in replays] for _ in range(ROUND_COUNT)], axis=0)


def compare_snapshots():
    print("games    a step, µs   snapshot and restore, in steps")
    for games in (1, 64, 1024, 16384):
        env = gym.make_vec("Pyramid-v0", games) if games > 1 else gym.make("Pyramid-v0")
        env.reset(seed=0)
        replay = (
            record_vector("Pyramid-v0", games, 200) if games > 1 else record_single("Pyramid-v0")
        )
        timer = timeit.Timer(lambda env=env: env.restore(env.snapshot()))
        rate, snapshot_rate = measure_rates([replay, lambda timer=timer: 50 / timer.timeit(50)])
        print(f"{games:5} {1e6 * games / rate:13.1f} {rate / games / snapshot_rate:10.2f}")


def main():
    ids = ["CartPole-v1", *pyramid_env.ENV_IDS.values()]
    for title, record in [
        ("gym.make", record_single),
        ("gym.make_vec, 4,096 games", record_vector),
    ]:
        print(f"{title}: steps per second, and the ratio to CartPole")
        rates = measure_rates([record(env_id) for env_id in ids])
        for env_id, rate in zip(ids, rates, strict=True):
            print(f"  {env_id:20} {rate:12,.0f} {rate / rates[0]:6.2f}")


if __name__ == "__main__":
    compare_snapshots() if sys.argv[1:] == ["search"] else main()
