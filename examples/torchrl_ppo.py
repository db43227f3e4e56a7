"""TorchRL's PPO on the native vector environment, as a learner.

pip install ".[torchrl]"
pyramid suite run --out runs/torchrl --learner examples.torchrl_ppo:train_agent --task classic
"""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import DTypeCastTransform, GymWrapper, InitTracker
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from pyramid_env import VectorMaskInObservation

KEYS = ["pyramid", "waste", "stock", "unseen", "recycles"]
ENV_COUNT, ROLLOUT_LENGTH = 250, 16


class Network(MLP):
    def __init__(self, observation_space, output_count):
        entry_count = sum(len(space.nvec) for space in observation_space.values())
        super().__init__(15 * entry_count, output_count, num_cells=[64, 64])

    def forward(self, *parts):
        entries = torch.cat(parts, dim=-1).long()  # every entry is below 15
        return super().forward(torch.nn.functional.one_hot(entries, 15).flatten(-2).float())

    @torch.no_grad()
    def choose_actions(self, observations, masks):
        logits = self(*(torch.as_tensor(observations[key]) for key in KEYS))
        return MaskedCategorical(logits, mask=torch.as_tensor(masks)).mode.numpy()


def make_env(task, seed):
    # TorchRL resets finished games itself.
    envs = task.make_vector_env(ENV_COUNT, autoreset_mode="Disabled", on_illegal="raise")
    env = GymWrapper(VectorMaskInObservation(envs), categorical_action_encoding=True)
    env = env.append_transform(DTypeCastTransform(torch.int8, torch.bool, ["action_mask"]))
    env = env.append_transform(InitTracker())  # marks each game's first step
    env.set_seed(seed)
    return env


def make_actor(module):
    """Sample from the `logits` that `module` writes, under the mask."""
    return ProbabilisticActor(
        module,
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )


def update_networks(loss, optimizer, batch):
    terms = loss(batch)
    optimizer.zero_grad()
    (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1)
    optimizer.step()


def train_agent(task, seed):
    torch.manual_seed(seed)
    policy = Network(task.observation_space, 46)
    actor = make_actor(TensorDictModule(policy, in_keys=KEYS, out_keys=["logits"]))
    critic = ValueOperator(Network(task.observation_space, 1), in_keys=KEYS)
    add_advantages = GAE(gamma=0.99, lmbda=0.95, value_network=critic, average_gae=True)
    loss = ClipPPOLoss(actor, critic)
    optimizer = torch.optim.Adam(loss.parameters(), lr=1e-3)
    collector = Collector(make_env(task, seed), actor, frames_per_batch=ENV_COUNT * ROLLOUT_LENGTH)
    for rollouts_left in reversed(range(task.remaining_steps // (ENV_COUNT * ROLLOUT_LENGTH))):
        with torch.no_grad():
            frames = add_advantages(collector.next()).reshape(-1)
        for _ in range(4):
            for indices in torch.randperm(len(frames)).split(500):
                update_networks(loss, optimizer, frames[indices])
        if rollouts_left % 25 == 0:
            task.validate_agent(policy.choose_actions)
    torch.save(policy.state_dict(), task.output_directory / "policy.pt")
    return policy.choose_actions
