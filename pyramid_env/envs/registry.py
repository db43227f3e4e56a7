"""The ids that Gymnasium knows: one for each preset, and one for each task of the suite."""

from typing import Any

import gymnasium

from pyramid_env.deals.shuffle import TRAINING_SEEDS
from pyramid_env.envs.step_limit import MAX_STEPS, STEP_LIMIT_WRAPPERS
from pyramid_env.rules import PRESETS


def _make_task_options(rules: str, view: str, **options: Any) -> dict[str, Any]:
    return {"rules": rules, "view": view, "auto_play": True, "reward": "win", **options}


def _register_env(env_id: str, options: dict[str, Any]) -> str:
    # The environments check order and count steps themselves, at a fraction of the wrappers' cost.
    gymnasium.register(
        env_id,
        entry_point="pyramid_env.envs.single:PyramidEnv",
        vector_entry_point="pyramid_env.envs.vector:make_vector_env",
        kwargs=dict(options),
        max_episode_steps=MAX_STEPS,
        additional_wrappers=STEP_LIMIT_WRAPPERS,
        order_enforce=False,
        disable_env_checker=True,
    )
    return env_id


_V0_TASKS = {
    "order": _make_task_options("relaxed", "open"),
    "timing": _make_task_options("classic,passes=2", "open"),
    "groups": _make_task_options("tut", "open"),
    "everything": _make_task_options("clear-all", "open"),
    "classic": _make_task_options("classic", "memory"),
    "memory": _make_task_options("classic", "table"),
    "luck": _make_task_options("relaxed,passes=1", "memory"),
    "few-deals": _make_task_options("classic", "memory", seeds=list(TRAINING_SEEDS[:200])),
}
# Version 1 limits the passes, so that no policy can draw indefinitely.
_V1_TASKS = {
    "order": _make_task_options("relaxed,passes=5", "open"),
    "groups": _make_task_options("tut,passes=8", "open"),
    "everything": _make_task_options("clear-all,passes=5", "open"),
}
TASKS = _V0_TASKS | _V1_TASKS

_TITLES = {preset: preset.title().replace("-", "") for preset in PRESETS} | {"classic": ""}
ENV_IDS = {
    preset: _register_env(f"Pyramid{_TITLES[preset]}-v0", {"rules": preset}) for preset in PRESETS
}
TASK_IDS = {  # every version is registered, and the latest is listed
    task: _register_env(f"PyramidTask-{task}-v{version}", options)
    for version, tasks in enumerate([_V0_TASKS, _V1_TASKS])
    for task, options in tasks.items()
}
