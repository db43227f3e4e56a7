"""Frames per second of `rgb_array`, beside Gymnasium's Blackjack. Only `render()` is timed."""

import statistics
import time

import click
import gymnasium as gym

import pyramid_env


def measure_frame_rate(env, frames):
    """Over random play, so that the table keeps changing."""
    _, info = env.reset()
    seconds = 0.0
    for _ in range(frames):
        start = time.perf_counter()
        env.render()
        seconds += time.perf_counter() - start
        action = env.action_space.sample(info.get("action_mask"))
        _, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            _, info = env.reset()
    return frames / seconds


@click.command(help=__doc__)
@click.option("--frames", default=300, show_default=True, help="Frames in each round.")
@click.option("--rounds", default=5, show_default=True)
def main(frames, rounds):
    ids = ["Blackjack-v1", *pyramid_env.ENV_IDS.values()]
    envs = [gym.make(env_id, render_mode="rgb_array") for env_id in ids]
    # Interleave the environments, so that noise affects all equally.
    round_rates = [[measure_frame_rate(env, frames) for env in envs] for _ in range(rounds)]
    rates = [statistics.median(column) for column in zip(*round_rates, strict=True)]
    print("rgb_array: frame size, frames per second, and the ratio to Blackjack")
    for env_id, env, rate in zip(ids, envs, rates, strict=True):
        height, width, _ = env.render().shape
        print(f"  {env_id:20} {width}x{height} {rate:8,.0f} {rate / rates[0]:6.2f}")


if __name__ == "__main__":
    main()
