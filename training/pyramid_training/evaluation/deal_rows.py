"""An evaluation as CSV: a row for each agent and deal."""

import csv
import os
from collections.abc import Sequence

import numpy as np

from pyramid_env.support.outputs import write_output
from pyramid_training.evaluation.agent_result import AgentResult
from pyramid_training.evaluation.blunders import BLUNDER, CAUSES, FAULTS, KINDS

_ROWS_PER_CHUNK = 10_000


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would run it as a formula, even quoted."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text


def write_csv(
    path: str | os.PathLike[str], seeds: np.ndarray, agents: Sequence[AgentResult]
) -> None:
    has_blunders = any(agent.blunders for agent in agents)
    with (
        write_output(path, "evaluation CSV") as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        # Names are quoted, so that a spreadsheet that splits at semicolons keeps them whole too.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_build_columns(seeds, agents[0], slice(0), has_blunders))
        for agent in agents:
            for start in range(0, len(seeds), _ROWS_PER_CHUNK):
                columns = _build_columns(
                    seeds, agent, slice(start, start + _ROWS_PER_CHUNK), has_blunders
                )
                writer.writerows(zip(*(c.tolist() for c in columns.values()), strict=True))


def _build_columns(
    seeds: np.ndarray, agent: AgentResult, deals: slice, has_blunders: bool
) -> dict[str, np.ndarray]:
    seeds = seeds[deals]
    columns = {
        "agent": np.full(len(seeds), escape_formula(agent.name), object),
        "seed": seeds,
        "winnable": np.array([0, 1, None])[agent.verdicts[deals]],
        "won": agent.won[deals].astype(int),
        "cleared": agent.cleared[deals],
        "masked_actions": agent.masked[deals],
        "truncated": agent.truncated[deals].astype(int),
    }
    if has_blunders:
        table = agent.blunders.table[deals] if agent.blunders else np.full(len(seeds), -1, BLUNDER)
        columns["blunder_move"] = np.where(table["move"] < 0, np.array(None), table["move"] + 1)
        columns["blunder_pass"] = np.where(table["move"] < 0, np.array(None), table["pass"])
        for key, names in {"kind": KINDS, "cause": CAUSES, "fault": FAULTS}.items():
            columns[f"blunder_{key}"] = np.array([*names, None])[table[key]]
    columns["view"] = np.full(len(seeds), agent.setting.view, object)
    columns["auto_play"] = np.full(len(seeds), int(agent.setting.auto_play))
    return columns
