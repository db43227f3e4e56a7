"""Verdicts for a batch of positions. The easy ones share one compiled call, without the GIL."""

import math
import time

import numpy as np

from pyramid_env.solver.search.depth_first import UNKNOWN, WON, Search, search_verdict
from pyramid_env.solver.search.line import MAX_LINE_LENGTH, write_line
from pyramid_env.solver.search.searcher import STEPS_PER_SLICE, get_thread_searcher
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.parallel import check_cancelled


def decide_positions(
    boards: np.ndarray, positions: np.ndarray, seconds: float = math.inf, with_lines: bool = False
) -> tuple[np.ndarray, list[list[int]]]:
    """The int8 (N,) verdicts of `BOARD` (N,) `boards` and int64 (N,) `positions`, and the lines.

    `seconds` is the time limit per position. The list of lines is empty unless `with_lines`.
    """
    searcher, verdicts = get_thread_searcher(), np.empty(len(boards), np.int8)
    lines = np.empty((len(boards) * with_lines, MAX_LINE_LENGTH), np.int8)
    lengths = np.zeros(len(lines), np.int64)
    start = 0
    while start < len(boards):
        check_cancelled()
        start = _decide_easy_positions(
            searcher.search, boards, positions, STEPS_PER_SLICE, start, verdicts, lines, lengths
        )
        last = start - 1
        if verdicts[last] == UNKNOWN:
            if with_lines:
                searcher.invalidate_tables()  # so that the line equals that of `solve`
            deadline = time.monotonic() + seconds
            verdicts[last] = searcher.get_verdict(boards[last], int(positions[last]), deadline)
            if with_lines and verdicts[last] == WON:
                lengths[last] = write_line(searcher.search, positions[last], lines[last])
    return verdicts, [line[:length].tolist() for line, length in zip(lines, lengths, strict=True)]


@compile_kernel
def _decide_easy_positions(
    search: Search,
    boards: np.ndarray,
    positions: np.ndarray,
    max_steps: int,
    start: int,
    verdicts: np.ndarray,
    lines: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Decide from `start` on; return the index to resume at. Only the last may be UNKNOWN."""
    step_limit = search.steps + 4 * max_steps
    for index in range(start, len(boards)):
        verdicts[index] = search_verdict(search, boards[index], positions[index], max_steps)
        if len(lines) and verdicts[index] == WON:
            lengths[index] = write_line(search, positions[index], lines[index])
        if verdicts[index] == UNKNOWN or search.steps > step_limit:
            return index + 1
    return len(boards)
