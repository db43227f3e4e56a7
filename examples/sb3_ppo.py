"""Stock sb3-contrib MaskablePPO, with its default MLP on one-hot observations, as a learner.

pip install ".[train]"
pyramid suite run --out runs/sb3 --learner examples.sb3_ppo:train_agent --task classic
"""

from sb3_contrib import MaskablePPO

from pyramid_env import Flattener

ENV_COUNT, ROLLOUT_LENGTH = 250, 16  # the budget is a multiple of their product
SETTINGS = {"batch_size": 500, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01}


def train_agent(task, seed):
    envs = task.make_sb3_env(ENV_COUNT, flat=True, on_illegal="raise")
    model = make_model(envs, seed)
    policy, flatten = model.policy, Flattener(task.observation_space)

    def choose_actions(observations, masks):
        return policy.predict(flatten(observations), action_masks=masks, deterministic=True)[0]

    return run_training(task, model, choose_actions)


def make_model(envs, seed):
    return MaskablePPO(
        "MlpPolicy", envs, n_steps=ROLLOUT_LENGTH, seed=seed, device="cpu", **SETTINGS
    )


def run_training(task, model, agent):
    for rollouts_left in reversed(range(task.remaining_steps // (ENV_COUNT * ROLLOUT_LENGTH))):
        model.learn(ENV_COUNT * ROLLOUT_LENGTH, reset_num_timesteps=False)
        if rollouts_left % 25 == 0:
            task.validate_agent(agent)
    model.save(task.output_directory / "model.zip")
    return agent
