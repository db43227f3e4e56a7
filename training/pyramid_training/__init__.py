"""Training and evaluating agents: PPO, evaluation and reports."""

from typing import Any

from pyramid_env.support.errors import require_extra
from pyramid_training.evaluation.agent_result import AgentResult
from pyramid_training.evaluation.evaluate import evaluate
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.learning.runs import Run
from pyramid_training.learning.settings import Settings
from pyramid_training.learning.training import train
from pyramid_training.loading.agents import load_agent, resolve_agent

__all__ = [
    "AgentResult",
    "Evaluation",
    "Run",
    "Settings",
    "evaluate",
    "load_agent",
    "resolve_agent",
    "train",
]


def __getattr__(name: str) -> Any:
    """`PyramidVecEnv` loads torch, so it is imported on first access."""
    if name != "PyramidVecEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with require_extra("train"):
        from pyramid_training.integrations.vec_env import PyramidVecEnv

    return PyramidVecEnv
