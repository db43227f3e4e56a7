"""The trainer's speed and reliability, on the cores that this process may use.

speed: steps a second with a user's network, beside stock MaskablePPO with the same settings.
race: how soon our defaults pass the validation win rate that the stock defaults reach.
seeds: the user's network under ten seeds, to show any that collapses.
gpu: steps a second on a CUDA device, for a large `cards` with the teacher and the user's network.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from pyramid_agents import play_games
from pyramid_env import VALIDATION_SEEDS
from pyramid_env.support.parallel import resolve_job_count
from pyramid_training import PyramidVecEnv, Settings, evaluate, train


class Net(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        inputs = 15 * sum(len(part.nvec) for part in space.values())
        layers = torch.nn.Linear(inputs, 128), torch.nn.ReLU(), torch.nn.Linear(128, 47)
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, observations):
        entries = torch.cat([observations[key] for key in sorted(observations)], 1)
        outputs = self.layers(torch.nn.functional.one_hot(entries, 15).flatten(1).float())
        return outputs[:, :46], outputs[:, 46]


class NetPolicy(MaskableMultiInputActorCriticPolicy):
    """`Net` as the whole of a stock policy, with no layer before it or after."""

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 47)
            self.net = Net(space)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, net_arch=[], features_extractor_class=self.Extractor, **kwargs)
        del self.action_net, self.value_net
        self.action_net, self.value_net = lambda out: out[:, :46], lambda out: out[:, 46:]

    def extract_features(self, observations, *_):
        logits, values = self.features_extractor.net({k: v.long() for k, v in observations.items()})
        return torch.cat([logits, values[:, None]], 1)

    def predict_values(self, observations):
        return self.value_net(self.extract_features(observations))


def measure_speed(settings, directory):
    run = train(settings.changed({"validations": 1, "validation_games": 1}), directory)
    return run.steps / run.seconds


def compare_speed(directory, options):
    settings = Settings(network=Net, steps=options.steps, threads=resolve_job_count(None))
    sizes = {"n_steps": settings.rollout_steps, "n_epochs": settings.epochs}
    envs = PyramidVecEnv(settings.envs, auto_play=True)
    stock = MaskablePPO(NetPolicy, envs, batch_size=settings.batch_size, device="cpu", **sizes)
    stock.learn(1)
    ratios = []
    for repetition in range(3):
        start = time.perf_counter()
        theirs = stock.learn(settings.steps).num_timesteps / (time.perf_counter() - start)
        ours = measure_speed(settings, directory / str(repetition))
        ratios.append(ours / theirs)
        print(f"steps a second: stock {theirs:,.0f}, ours {ours:,.0f}")
    print(f"median ratio: {median(ratios):.2f}")


def compare_defaults(directory, options):
    settings = Settings(minutes=1 / 3, threads=resolve_job_count(None))
    stock = MaskablePPO("MultiInputPolicy", gym.make("Pyramid-v0"), seed=0, device="cpu")
    deadline = time.monotonic() + 60 * options.minutes
    stock.learn(2**62, lambda *_: time.monotonic() < deadline)

    def choose_actions(observations, masks):
        return stock.predict(observations, action_masks=masks, deterministic=True)[0]

    win_rate = play_games(choose_actions, VALIDATION_SEEDS[: settings.validation_games]).won.mean()
    print(f"stock, {options.minutes:g} minutes: {stock.num_timesteps:,} steps, wins {win_rate:.1%}")
    curve = train(settings, directory / "run").curve()
    first_better = next((point for point in curve if point["win_rate"] > win_rate), None)
    for title, point in ("passes it after", first_better), ("ends after", curve[-1]):
        if point:
            print(f"ours {title} {point['seconds']:.1f} s: wins {point['win_rate']:.1%}")


def compare_seeds(directory, options):
    for seed in range(10):
        settings = Settings(network=Net, steps=options.steps, seed=seed, validations=1)
        (result,) = evaluate(train(settings, directory / str(seed)), trust=True)
        print(f"seed {seed}: {result.share_of_bound:.1%} of the bound on test deals", flush=True)


def measure_gpu(directory, options):
    cards = Settings(network="cards", width=64, depth=6, teacher=True, device="cuda", minutes=0.5)
    for settings in cards, Settings(network=Net, device="cuda", minutes=0.5):
        speed = measure_speed(settings, directory / str(settings.width))
        print(f"{settings.network} on {torch.cuda.get_device_name()}: {speed:,.0f} steps a second")


BENCHMARKS = {
    "speed": compare_speed,
    "race": compare_defaults,
    "seeds": compare_seeds,
    "gpu": measure_gpu,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--minutes", type=float, default=10, help="of the stock run in the race")
    parser.add_argument("--steps", type=int, default=200_000, help="for speed and seeds")
    options = parser.parse_args()
    torch.set_num_threads(resolve_job_count(None))
    with tempfile.TemporaryDirectory() as directory:
        BENCHMARKS[options.benchmark](Path(directory), options)


if __name__ == "__main__":
    main()
