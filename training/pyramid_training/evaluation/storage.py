"""Results in a file: one xz stream, of a line of JSON and then arrays in NumPy's format.

Nothing is pickled. The arrays hold only what can't be derived, sorted by verdict so that they
compress well: 10,000 deals of one agent take a few kilobytes.
"""

import json
import lzma
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from itertools import repeat
from typing import Any

import numpy as np
from numpy.lib.format import read_array, write_array

from pyramid_agents.agent import Setting
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, validate_format
from pyramid_env.support.outputs import write_output
from pyramid_training.evaluation.agent_result import AgentResult, Origin, RunRecord
from pyramid_training.evaluation.blunders import BLUNDER, Blunders

FORMAT = 1
_MAX_HEADER_BYTES = 2**27
_COLUMNS = ("move", "pass", "kind", "cause", "fault")
_COMPRESSION_FILTERS = [
    {"id": lzma.FILTER_LZMA2, "preset": 6, "lc": 0, "pb": 0}
]  # for small integers


def write_results(
    path: str | os.PathLike[str],
    rules: Rules,
    seeds: np.ndarray,
    verdicts: np.ndarray,
    agents: Sequence[AgentResult],
) -> None:
    header = {"format": FORMAT, "rules": str(rules), "agents": list(map(_encode_agent, agents))}
    arrays, order = [np.diff(seeds, prepend=0), verdicts], np.argsort(verdicts, kind="stable")
    for agent in agents:
        arrays += [agent.cleared[order], agent.masked, agent.truncated]
        if agent.blunders:
            losses = agent.blunders.table[(verdicts != 0) & ~agent.won]
            arrays += [losses[column] for column in _COLUMNS]
    with (
        write_output(path, "results file") as temporary_path,
        lzma.open(temporary_path, "wb", filters=_COMPRESSION_FILTERS) as file,
    ):
        file.write(json.dumps(header, separators=(",", ":")).encode() + b"\n")
        for array in arrays:
            dtypes = map(np.min_scalar_type, (-1 - int(array.max(initial=0)), array.min(initial=0)))
            write_array(file, array.astype(np.result_type(*dtypes)), allow_pickle=False)


def read_results(
    path: str | os.PathLike[str],
) -> tuple[Rules, np.ndarray, np.ndarray, list[AgentResult]]:
    """The rules, seeds (int64, (deals,)), verdicts (int8, (deals,)) and agents in the file."""
    try:
        with lzma.open(path, format=lzma.FORMAT_XZ) as file:
            header = json.loads(file.readline(_MAX_HEADER_BYTES))
            validate_format("the file", header["format"], [FORMAT])
            rules, arrays = Rules.parse(header["rules"]), map(read_array, repeat(file))
            seeds, verdicts = next(arrays).cumsum(dtype=np.int64), next(arrays).astype(np.int8)
            agents = [
                _decode_agent(metadata, rules, verdicts, arrays) for metadata in header["agents"]
            ]
            if file.read(1):  # reading to the end also verifies the checksum
                raise ValueError("it has data after the last array")
            if seeds.shape != verdicts.shape:
                raise ValueError(f"{seeds.shape=} differs from {verdicts.shape=}")
            return rules, seeds, verdicts, agents
    except (OSError, PyramidError) as error:
        raise PyramidError(f"can't read {path}: {error}") from error
    except (lzma.LZMAError, EOFError, ValueError, LookupError, TypeError, MemoryError) as error:
        raise PyramidError(
            f"{path} is damaged, or wasn't written by `pyramid evaluate --save`: {error}"
        ) from error


def _encode_agent(agent: AgentResult) -> dict[str, Any]:
    return {
        "name": agent.name,
        "seconds": agent.seconds,
        "setting": agent.setting._asdict(),
        "origin": asdict(agent.origin),
        "run": agent.run and asdict(agent.run),
        "examples": agent.blunders and agent.blunders.examples,
    }


def _decode_agent(
    metadata: dict[str, Any], rules: Rules, verdicts: np.ndarray, arrays: Iterator[np.ndarray]
) -> AgentResult:
    cleared, blunders = np.empty(len(verdicts), np.int8), None
    cleared[np.argsort(verdicts, kind="stable")] = next(arrays)
    masked, truncated = next(arrays).astype(np.int16), next(arrays).astype(bool)
    won = cleared == rules.cards_to_clear
    if metadata["examples"] is not None:
        table = np.full(len(verdicts), -1, BLUNDER)
        for column in _COLUMNS:
            table[column][(verdicts != 0) & ~won] = next(arrays)
        blunders = Blunders(
            table, {int(seed): actions for seed, actions in metadata["examples"].items()}
        )
    return AgentResult(
        *(
            metadata["name"],
            verdicts,
            won,
            cleared,
            masked,
            truncated,
            metadata["seconds"],
            blunders,
        ),
        metadata["run"] and _decode_dataclass(RunRecord, metadata["run"]),
        Setting(**metadata["setting"]),
        _decode_dataclass(Origin, metadata["origin"]),
    )


def _decode_dataclass(cls: Any, values: dict[str, Any]) -> Any:
    """Unknown keys are ignored, so that a later version can add fields within this format."""
    return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})
