"""The built-in trainer as a learner of the suite. It uses the task's public interface alone."""

from collections.abc import Mapping
from typing import Any

from pyramid_agents import Agent
from pyramid_agents.importing import is_import_spec
from pyramid_env.deals.shuffle import VALIDATION_SEEDS
from pyramid_env.solver import winnable
from pyramid_env.support.errors import PyramidError, require_extra
from pyramid_training.learning.runs import Run
from pyramid_training.learning.settings import Settings
from pyramid_training.learning.training import get_gpu_requirement, prepare_run, train_locally

SET_BY_SUITE = (
    *("rules", "rules_mixture", "view", "reward", "train_deals", "train_seeds"),
    *("minutes", "steps", "seed", "validation_games"),
)
_VALIDATION_GAMES = 1000  # as `Task.validate_agent` plays


class PPOLearner:
    """Masked PPO with `changes` to the default settings, as `learner(task, seed)`.

    Attributes:
        settings: all the settings that the task does not set, as JSON values.
        is_aided: it uses hand-made features or a teacher.
        cores, gpus: what one run needs, for `Executor.map_processes`.
    """

    def __init__(self, changes: Mapping[str, Any]) -> None:
        if refused := [name for name in changes if name in SET_BY_SUITE]:
            raise PyramidError(f"the suite sets {refused[0]} for each task: omit it")
        # One thread for each run on a CPU, so that a score does not depend on the core count.
        defaults = {"validations": 5} | (
            {"threads": 1} if changes.get("device", "cpu") == "cpu" else {}
        )
        settings = Settings().changed(defaults | dict(changes))
        self.settings = {k: v for k, v in settings.as_dict().items() if k not in SET_BY_SUITE}
        self.is_aided = settings.teacher or settings.network in ("facts", "both")
        self.cores, self.gpus = settings.threads, get_gpu_requirement([settings])

    def validate_task(self, view: str) -> None:
        """Raise PyramidError if the network does not support `view`."""
        Settings(**self.settings, view=view)

    def __call__(self, task: Any, seed: int) -> Run:
        game_count = self.settings["envs"]
        if task.remaining_steps < game_count:
            raise PyramidError(f"steps={task.remaining_steps} must be at least envs={game_count}")
        changes: dict[str, Any] = {
            "rules": task.rules,
            "view": task.view,
            "train_seeds": task.seeds,
            "seed": seed,
            "steps": task.remaining_steps // game_count * game_count,
            "validation_games": _VALIDATION_GAMES,
        }
        settings = Settings(**self.settings | changes)
        if is_import_spec(settings.network):
            _require_untrained(settings)
        run = prepare_run(settings, task.output_directory / "run", resume=False)
        run.folder.mkdir()
        return train_locally(run, task=_SuiteTask(task))


class _SuiteTask:
    """A suite's task as a `TrainingTask`."""

    def __init__(self, task: Any) -> None:
        self.make_vector_env, self._validate_agent = task.make_vector_env, task.validate_agent
        self._bound = float(winnable(VALIDATION_SEEDS[:_VALIDATION_GAMES], task.rules, 1).mean())

    def compute_scores(self, agent: Agent) -> dict[str, float]:
        share = self._validate_agent(agent)
        return {"win_rate": share * self._bound, "share_of_bound": share}


def _require_untrained(settings: Settings) -> None:
    """Refuse a network that starts from the same weights under two seeds, as if it loads them."""
    with require_extra("train"):
        from pyramid_training.learning.checkpoints import create_config

    first, second = (create_config(settings).build_network(seed) for seed in (0, 1))
    for (name, one), other in zip(first.named_parameters(), second.parameters(), strict=True):
        # Constant and identity matrices, and vectors such as a gate's biases, are not trained ones.
        if one.ndim > 1 and len(one.unique()) > 3 and one.equal(other):
            raise PyramidError(
                f"network {settings.network} starts with the same {name.removeprefix('module.')} "
                "under every seed: its __init__ must not load weights or seed torch. Enter trained "
                "weights with --agent"
            )
