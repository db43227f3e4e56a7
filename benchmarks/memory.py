"""What memory is worth on the task `memory`: `recurrent` beside `cards`, with the teacher.

It also plays `recurrent` with its state zeroed at every step. A second call reuses the runs.
"""

import argparse
from pathlib import Path

import numpy as np

from pyramid_training import Settings, evaluate, train


class ZeroedState:
    """`agent`, which starts from its initial state at every step."""

    view, auto_play = "table", True

    def __init__(self, agent):
        self.agent = agent

    def __call__(self, observations, masks):
        self.agent.begin(len(masks))
        return self.agent(observations, masks, np.arange(len(masks)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/memory"))
    parser.add_argument("--steps", type=int, default=1_000_000)
    options = parser.parse_args()
    shared = {"view": "table", "teacher": True, "rollout_steps": 32, "threads": 1}
    shared |= {"steps": options.steps, "validations": 1, "validation_games": 6000}
    agents = {}
    for name in "recurrent", "cards":
        settings, directory = Settings(network=name, **shared), options.out / name
        agents[name] = train(settings, directory, resume=directory.exists())
    agents["state zeroed"] = ZeroedState(agents["recurrent"].agent())
    print(evaluate(agents))


if __name__ == "__main__":
    main()
