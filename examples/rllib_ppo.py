"""RLlib's PPO as a learner.

pip install ".[rllib]"
pyramid suite run --out runs/rllib --learner examples.rllib_ppo:train_agent --task classic
"""

import os
from contextlib import contextmanager
from unittest.mock import patch

# Ray reads these when it is imported. They keep it on loopback, with usage reports off.
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune import register_env

from pyramid_env import MaskInObservation

KEYS = ["pyramid", "waste", "stock", "unseen", "recycles"]
ROLLOUT_SIZE = 4000  # steps


class Network(torch.nn.Sequential):
    def __init__(self, observation_space):
        input_count = 15 * sum(len(observation_space[key].nvec) for key in KEYS)
        super().__init__(torch.nn.Linear(input_count, 64), torch.nn.Tanh(), torch.nn.Linear(64, 47))

    def forward(self, inputs):
        """Masked logits (games, 46) and values (games,), of observations that hold the mask."""
        entries = torch.cat([inputs[key] for key in KEYS], dim=-1).long()  # each is below 15
        outputs = super().forward(torch.nn.functional.one_hot(entries, 15).flatten(-2).float())
        return outputs[..., :46].masked_fill(inputs["action_mask"] == 0, -1e9), outputs[..., 46]

    @torch.no_grad()
    def choose_actions(self, observations, masks):
        inputs = observations | {"action_mask": masks}
        logits, _ = self({key: torch.as_tensor(values) for key, values in inputs.items()})
        return logits.argmax(-1).numpy()


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.network = Network(self.observation_space)

    def _forward(self, batch, **kwargs):
        return {Columns.ACTION_DIST_INPUTS: self.network(batch[Columns.OBS])[0]}

    def compute_values(self, batch, embeddings=None):
        return self.network(batch[Columns.OBS])[1]


@contextmanager
def start_ray(home_directory):
    """A local node, unless the learner already runs on Ray. RLlib logs under `home_directory`."""
    # Unless its home holds this file, Ray queries the clouds' metadata servers.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    with patch.dict(os.environ, HOME=str(home_directory.resolve())):
        if ray.is_initialized():
            yield
        else:
            with ray.init("local", num_cpus=1, include_dashboard=False):
                yield


def build_algorithm(seed):
    return (
        PPOConfig()
        .environment("pyramid", disable_env_checking=True)  # the check would use up steps
        .env_runners(num_env_runners=0, num_envs_per_env_runner=50)  # counted in this process
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(
            train_batch_size_per_learner=ROLLOUT_SIZE, minibatch_size=500, num_epochs=4, lr=1e-3
        )
        .debugging(seed=seed)
        .build_algo()
    )


def train_agent(task, seed):
    with start_ray(task.output_directory):
        register_env("pyramid", lambda _: MaskInObservation(task.make_env(on_illegal="raise")))
        algorithm = build_algorithm(seed)
        network = algorithm.get_module().network
        while task.remaining_steps >= 2 * ROLLOUT_SIZE:  # RLlib may sample more than it is asked
            if algorithm.train()["training_iteration"] % 25 == 0:
                task.validate_agent(network.choose_actions)
        algorithm.stop()
    task.validate_agent(network.choose_actions)
    torch.save(network.state_dict(), task.output_directory / "network.pt")
    return network.choose_actions
