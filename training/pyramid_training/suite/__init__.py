"""The benchmark: eight tasks, one budget, one score."""

from pyramid_training.suite.entry import Entry
from pyramid_training.suite.plan import GAMES
from pyramid_training.suite.running import run_suite
from pyramid_training.suite.task import BUDGET, Task
from pyramid_training.suite.usage import StepBudgetExceeded

__all__ = ["BUDGET", "GAMES", "Entry", "StepBudgetExceeded", "Task", "run_suite"]
