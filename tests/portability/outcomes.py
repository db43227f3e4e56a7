"""Print what each part of the project computes on fixed inputs, to compare between processors.

Arguments select parts by name. Running it also fills the Numba cache for most of the project.
"""

import hashlib
import json
import sys
import tempfile

import gymnasium as gym
import numpy as np

from pyramid_agents import make_agent, play_games
from pyramid_env import VALIDATION_SEEDS
from pyramid_env.solver import solve, winnable

RULES = ["classic", "tut", "strict", "pair10,rows=3"]


def hash_arrays(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def run_environments():
    rng, arrays = np.random.default_rng(0), []
    for rules in RULES:
        for view, auto_play in [("memory", False), ("table", True), ("open", False)]:
            options = {"rules": rules, "view": view, "auto_play": auto_play, "reward": "cards"}
            for env in (
                gym.make_vec("Pyramid-v0", 32, **options),
                gym.make("Pyramid-v0", **options),
            ):
                _, info = env.reset(seed=0)
                for _ in range(100):
                    masks = info["action_mask"]
                    step = env.step((rng.random(masks.shape) * masks).argmax(-1))
                    arrays += [*step[0].values(), masks, *map(np.asarray, step[1:4])]
                    info = env.reset()[1] if step[2] is True else step[4]
    return hash_arrays(arrays)


def run_solver():
    env = gym.make_vec("Pyramid-v0", 32)
    env.reset(seed=0)
    goals = ("win", "shortest", "most-cards")
    return [
        [winnable(VALIDATION_SEEDS[:50], rules, jobs=1).tolist() for rules in RULES],
        [solve(seed, goal=goal).actions for seed in VALIDATION_SEEDS[:4] for goal in goals],
        hash_arrays([env.winning_actions()]),
    ]


def hash_agent_actions(**game_counts):
    return {
        name: hash_arrays([play_games(make_agent(name), VALIDATION_SEEDS[:game_count]).actions])
        for name, game_count in game_counts.items()
    }


def run_agents():
    return hash_agent_actions(random=50, greedy=50, tips=50, rule=50, planner=2)


def run_training():
    from safetensors.numpy import load_file

    from pyramid_training import Settings, train

    options = {"envs": 32, "batch_size": 256, "validations": 1, "validation_games": 10}
    with tempfile.TemporaryDirectory() as directory:
        run = train(Settings(steps=1024, threads=1, **options), f"{directory}/run")
        weights = load_file(run.folder / "best.safetensors")
        return hash_agent_actions(ppo=50) | {
            "weights": hash_arrays(weights[key] for key in sorted(weights))
        }


if __name__ == "__main__":
    parts = {
        "environments": run_environments,
        "solver": run_solver,
        "agents": run_agents,
        "training": run_training,
    }
    print(json.dumps({name: parts[name]() for name in sys.argv[1:] or parts}))
