"""The results of an evaluation."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, validate_choice
from pyramid_training.evaluation.agent_result import AgentResult, RunRecord
from pyramid_training.evaluation.deal_rows import write_csv
from pyramid_training.evaluation.notes import generate_notes
from pyramid_training.evaluation.paired import Comparison
from pyramid_training.evaluation.spread import RunGroup, group_by_recipe
from pyramid_training.evaluation.storage import read_results, write_results


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Agents' results on the same deals. `evaluation["tips"]` is one agent's.

    Attributes:
        seeds: int64 (deals,).
        verdicts: int8 (deals,), the solver's: 1 winnable, 0 lost, -1 unknown.
    """

    rules: Rules
    seeds: np.ndarray
    verdicts: np.ndarray
    agents: list[AgentResult]

    @property
    def games(self) -> int:
        """The number of deals."""
        return len(self.seeds)

    @property
    def winnable(self) -> int:
        """The bound on any agent's wins. A deal whose verdict is unknown counts as winnable."""
        return int(np.count_nonzero(self.verdicts))

    @property
    def unknown(self) -> int:
        """The number of deals on which the solver reached its time limit."""
        return int((self.verdicts < 0).sum())

    def __getitem__(self, name: str) -> AgentResult:
        by_name = {agent.name: agent for agent in self.agents}
        return by_name[validate_choice("agent", name, by_name)]

    def __iter__(self) -> Iterator[AgentResult]:
        return iter(self.agents)

    def compare(self, first: str, second: str) -> Comparison:
        """The paired difference in win rate: its `difference`, `interval` and `p_value`.

        The interval is Agresti and Min's, at 95%, and the test is McNemar's exact one.
        """
        one, other = self[first].won, self[second].won
        only_first, only_second = int((one & ~other).sum()), int((other & ~one).sum())
        return Comparison(first, second, self.games, only_first, only_second)

    def get_ranked_agents(self) -> list[AgentResult]:
        """The agents, best first."""
        return sorted(self.agents, key=lambda agent: -agent.wins)

    @property
    def runs(self) -> dict[str, RunRecord]:
        """The training runs that agents came from, by the agents' names."""
        return {agent.name: agent.run for agent in self.agents if agent.run}

    @property
    def notes(self) -> list[str]:
        """Caveats that affect how the figures should be read."""
        return list(generate_notes(self.rules, self.seeds, self.agents))

    def run_groups(self) -> list[RunGroup]:
        """The spread across seeds, for each recipe that was run with several in one setting."""
        groups = (
            names
            for setting in dict.fromkeys(agent.setting for agent in self.agents)
            for names in group_by_recipe(
                {name: run for name, run in self.runs.items() if self[name].setting == setting}
            )
        )
        return [
            RunGroup.from_results([self[name] for name in names])
            for names in groups
            if len(names) > 1
        ]

    def as_dict(self) -> dict[str, Any]:
        """What `pyramid evaluate --json` prints.

        The keys are `rules`, `games`, `seeds`, `winnable`, `unknown`, `agents`, `comparisons` for
        every pair of agents, `run_groups` and `notes`.
        """
        pairs = [self.compare(a.name, b.name) for a, b in combinations(self.get_ranked_agents(), 2)]
        return {
            "rules": str(self.rules),
            "games": self.games,
            "seeds": {"lowest": int(self.seeds.min()), "highest": int(self.seeds.max())},
            "winnable": self.winnable,
            "unknown": self.unknown,
            "agents": [agent.as_dict() for agent in self.agents],
            "comparisons": [
                asdict(pair)
                | {
                    "difference": pair.difference,
                    "interval": list(pair.interval),
                    "p_value": pair.p_value,
                }
                for pair in pairs
            ],
            "run_groups": [asdict(group) for group in self.run_groups()],
            "notes": self.notes,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store every deal's outcome, and the runs' settings and curves, for `load`.

        The file is an xz stream of one line of JSON, with a `format` number, and then NumPy arrays.
        """
        write_results(path, self.rules, self.seeds, self.verdicts, self.agents)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Evaluation:
        """Read a file that `save` wrote. No code in it is executed."""
        return cls(*read_results(path))

    @classmethod
    def joined(cls, evaluations: Iterable[Evaluation]) -> Evaluation:
        """The agents of several evaluations on the same deals, as one."""
        if not (results := list(evaluations)):
            raise PyramidError("there are no results to compare: give at least one")
        first, *others = results
        for other in others:
            if other.rules != first.rules or not np.array_equal(other.seeds, first.seeds):
                raise PyramidError(
                    f"results on different deals can't be compared: one has "
                    f"{first._describe_deals()}, and another has {other._describe_deals()}. "
                    "Use the same rules and seeds, in the same order"
                )
        verdicts = np.max(
            [each.verdicts for each in results], axis=0
        )  # a known verdict overrides -1
        agents = [agent for each in results for agent in each]
        names = deduplicate_names(agent.name for agent in agents)
        renamed_agents = [
            a.replace_verdicts(verdicts, name) for a, name in zip(agents, names, strict=True)
        ]
        return replace(first, verdicts=verdicts, agents=renamed_agents)

    def _describe_deals(self) -> str:
        return f"{self.games:,} of {self.rules}, seeds {self.seeds[0]} to {self.seeds[-1]}"

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each agent and deal. A name that is a formula gets the prefix `'`.

        The columns are `agent`, `seed`, `winnable` (empty if unknown), `won`, `cleared`,
        `masked_actions`, `truncated`, `view` and `auto_play`. With `blunders=True` they include
        `blunder_move` (from 1), `blunder_pass`, `blunder_kind`, `blunder_cause` and
        `blunder_fault`.
        """
        write_csv(path, self.seeds, self.agents)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no network. For every section, use `blunders=True`."""
        from pyramid_training.reports.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        from pyramid_training.reports.summary import format_summary

        return format_summary(self)

    def _repr_html_(self) -> str:
        from pyramid_training.reports.summary import render_summary_html

        return render_summary_html(self)


def deduplicate_names(requested_names: Iterable[str]) -> list[str]:
    """Names that are safe to print, with a number after each repeat."""
    names: list[str] = []
    for text in requested_names:
        # Line breaks and terminal escapes in a name would inject rows into a table.
        name = stem = "".join(character if character.isprintable() else "?" for character in text)
        copy_count = 1
        while name in names:
            copy_count += 1
            name = f"{stem} ({copy_count})"
        names.append(name)
    return names
