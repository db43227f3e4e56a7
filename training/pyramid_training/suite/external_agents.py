"""The agents of an entry that the suite does not train."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pyramid_env import TASKS
from pyramid_env.support.errors import PyramidError
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.loading.agents import ResolvedAgent, resolve_agent
from pyramid_training.suite.entrant import list_agent_aids
from pyramid_training.suite.plan import Plan
from pyramid_training.suite.stamps import ResultKey


class ExternalAgents:
    """Loads each agent once, so that a file edited during the command cannot mix two versions."""

    def __init__(self, plan: Plan, trust: bool) -> None:
        self._plan, self._trust = plan, trust
        self._records: dict[tuple[str, str, int], ResolvedAgent] = {}

    def get_agent(self, key: ResultKey) -> ResolvedAgent:
        spec, rules = self._plan.format_agent_spec(key.task, key.seed), TASKS[key.task]["rules"]
        seed = key.seed if self._plan.track == "reference" else 0  # other agents take no seed
        if (spec, rules, seed) not in self._records:
            record = resolve_agent(spec, rules, seed, trust=self._trust)
            if self._plan.track == "unaided" and (aids := list_agent_aids(record)):
                raise PyramidError(f"track=unaided, but {spec} uses {' and '.join(aids)}")
            _ = record.fingerprint  # `evaluate` stores it once it has been computed
            self._records[spec, rules, seed] = record
        return self._records[spec, rules, seed]

    def verify_results(self, directory: Path, results: Mapping[ResultKey, Evaluation]) -> None:
        """Refuse to extend `results` if an agent has changed since it made one of them."""
        for key, result in results.items():
            record = None
            with suppress(PyramidError):  # a finished job's weights may have been deleted
                record = self.get_agent(key)
            if record and record.fingerprint != result.agents[0].origin.fingerprint:
                raise PyramidError(
                    f"cannot extend {directory}: the code or weights of {record.name} differ from "
                    f"those that made {key.file_name}. Restore them, or choose another directory"
                )
