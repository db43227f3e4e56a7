import pytest

LEARNER_SOURCE = '''
import numpy as np

SCALE = 1


def train_agent(task, seed):
    """Random action preferences."""
    envs = task.make_vector_env(10, autoreset_mode="SameStep")
    masks = envs.reset(seed=seed)[1]["action_mask"]
    preferences = np.append(1 + np.random.default_rng(seed).random(45), 0.5) ** SCALE

    def choose_actions(observations, masks):
        return (masks * preferences).argmax(axis=1)

    for _ in range(2):
        masks = envs.step(choose_actions(None, masks))[-1]["action_mask"]
        task.validate_agent(choose_actions)
    (task.output_directory / "seed.txt").write_text(str(seed))
    return choose_actions
'''


@pytest.fixture
def learner_file(tmp_path, monkeypatch):
    """`mine.py` in the current directory. Its `train_agent` makes 20 steps, and validates twice."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(LEARNER_SOURCE)
    return tmp_path / "mine.py"
