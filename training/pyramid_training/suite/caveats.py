"""The reasons that an entry is not official."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from pyramid_env import TASKS
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.suite.plan import GAMES, Plan
from pyramid_training.suite.stamps import get_stamp
from pyramid_training.suite.task import BUDGET

REQUIRED_SEEDS = (0, 1, 2)

type Results = Mapping[str, Mapping[int, Evaluation]]  # by task, then by seed


def list_caveats(plan: Plan, results: Results) -> list[str]:
    checks = _check_entrant, _check_coverage, _check_results
    return list(dict.fromkeys(caveat for check in checks for caveat in check(plan, results)))


def _check_entrant(plan: Plan, results: Results) -> Iterator[str]:
    if plan.format == 1:
        yield "it was made on the earlier tasks"
    if plan.track == "reference":
        return
    if plan.agent:
        yield "the suite did not count its steps"
    if plan.steps != BUDGET:
        yield f"its budget is {plan.steps:,} steps" if plan.steps else "it states no budget"
    if (plan.settings or {}).get("start_from"):
        yield "it started from trained weights"
    for by_seed in results.values() if plan.agent else ():
        seeds_by_model = defaultdict(list)
        for seed, result in by_seed.items():
            seeds_by_model[result.agents[0].origin.fingerprint].append(seed)
        for fingerprint, seeds in seeds_by_model.items():
            if fingerprint and len(seeds) > 1:
                yield f"it has the same model under {_format_seeds(seeds)}"


def _check_coverage(plan: Plan, results: Results) -> Iterator[str]:
    if missing_tasks := [task for task in TASKS if task not in results]:
        yield f"it lacks {', '.join(missing_tasks)}"
    # A seed that was requested counts, so that deleting the worst runs is noticed.
    seeds = set[int]().union(*results.values(), *plan.runs.values())
    if plan.track != "reference":
        seeds.update(REQUIRED_SEEDS)
    tasks_by_missing_seeds = defaultdict(list)
    for task, by_seed in results.items():
        if missing_seeds := sorted(seeds - by_seed.keys()):
            tasks_by_missing_seeds[_format_seeds(missing_seeds)].append(task)
    for seeds_text, tasks in tasks_by_missing_seeds.items():
        yield f"it lacks {seeds_text}" + f" on {', '.join(tasks)}" * (len(tasks) < len(results))


def _check_results(plan: Plan, results: Results) -> Iterator[str]:
    uncounted_tasks = {}
    for task, by_seed in results.items():
        for result in by_seed.values():
            if not np.array_equal(result.seeds, np.arange(GAMES)):
                yield f"it was not tested on seeds 0 to {GAMES - 1:,}"
            if get_stamp(result).get("step_count") == 0:
                uncounted_tasks[task] = True
    if uncounted_tasks:
        yield f"it made no step in the task's environments on {', '.join(uncounted_tasks)}"


def _format_seeds(seeds: list[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
