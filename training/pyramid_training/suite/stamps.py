"""An entry's result files, and the stamps that tie each to its entry, task, seed and code."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from pyramid_env import TASKS, Rules
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.suite.plan import Plan

_FILE_NAME = re.compile(rf"({'|'.join(TASKS)})-seed-(0|[1-9][0-9]*)(\.seen)?\.eval")


class ResultKey(NamedTuple):
    """Which result a file holds. `deals` is "test", or "training" for a task with a small pool."""

    task: str
    seed: int
    deals: str = "test"

    @property
    def run_name(self) -> str:
        return f"{self.task}-seed-{self.seed}"

    @property
    def file_name(self) -> str:
        return f"{self.run_name}{'.seen' * (self.deals == 'training')}.eval"


def create_stamp(plan: Plan, key: ResultKey) -> dict[str, Any]:
    return {"entry_id": plan.entry_id, **key._asdict(), "code_digest": plan.code_digest}


def get_stamp(result: Evaluation) -> dict[str, Any]:
    """`create_stamp`'s keys, `aids`, and a learner's `step_count`, `learning_curve`, `seconds`."""
    return result.agents[0].origin.stamp


def load_results(directory: Path, plan: Plan) -> tuple[dict[ResultKey, Evaluation], list[str]]:
    """The entry's own results, by task and seed, and a message for each file that is not one."""
    matches = filter(None, map(_FILE_NAME.fullmatch, os.listdir(directory)))
    keys = [ResultKey(m[1], int(m[2]), "training" if m[3] else "test") for m in matches]
    results, mismatches = {}, []
    for key in sorted(keys, key=lambda key: (list(TASKS).index(key.task), key)):
        result = Evaluation.load(directory / key.file_name)
        if mismatch := _find_mismatch(plan, key, result):
            mismatches.append(f"{key.file_name} {mismatch}")
        else:
            results[key] = result
    return results, mismatches


def _find_mismatch(plan: Plan, key: ResultKey, result: Evaluation) -> str | None:
    options, agent, stamp = plan.get_task_options(key.task), result.agents[0], get_stamp(result)
    if plan.format > 1:
        if stamp.get("entry_id") != plan.entry_id:
            return "was not made by this entry"
        expected, actual = create_stamp(plan, key), dict(stamp)
    elif stamp:
        return "was made by another entry"
    elif plan.agent:  # format 1 has no stamps, but a result names its agent or its settings
        expected = {"seed": key.seed, "agent": plan.format_agent_spec(key.task, key.seed)}
        actual = {"seed": agent.origin.agent_seed, "agent": agent.origin.spec}
    else:
        pool_size = len(options["seeds"]) if "seeds" in options else None
        expected = (plan.settings or {}) | {"seed": key.seed, "train_deals": pool_size}
        expected.pop("device", None)  # it may change between runs
        actual = dict(agent.run.settings) if agent.run else {}
    expected |= {"rules": Rules.parse(options["rules"]), "view": options["view"]}
    actual |= {"rules": result.rules, "view": agent.setting.view}
    for name, value in expected.items():
        if actual.get(name) != value:
            return f"has {name}={actual.get(name)}, not {value}"
    return None
