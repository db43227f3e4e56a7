"""An explicit depth-first search stack, stored in a record so that a search can be resumed.

Each level lists the steps from one position. A step is its resulting position and the *budget* left
there: the number of moves or, in a relaxation, the number of cards that may remain.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_env.support.jit import compile_inline
from pyramid_env.support.records import Record

_MAX_DEPTH = 54  # every step removes a card
_MAX_STEPS = 512  # per level: under 100 pairs, each at up to four cursor values


class Stack(Record, Protocol):
    depth: int  # the index of the deepest level
    current: Annotated[np.ndarray, np.int64, _MAX_DEPTH]  # by level, the step being tried
    end: Annotated[np.ndarray, np.int64, _MAX_DEPTH]  # by level, one past its last step
    positions: Annotated[np.ndarray, np.int64, _MAX_DEPTH * _MAX_STEPS]  # by step index
    budgets: Annotated[np.ndarray, np.int64, _MAX_DEPTH * _MAX_STEPS]  # by step index


@compile_inline
def reset_stack(stack: Stack, position: int, budget: int) -> None:
    stack.depth = stack.current[0] = stack.end[0] = 0
    push_step(stack, position, budget)


@compile_inline
def push_step(stack: Stack, position: int, budget: int) -> None:
    """Add a step to the deepest level."""
    step = stack.end[stack.depth]
    stack.positions[step], stack.budgets[step] = position, budget
    stack.end[stack.depth] = step + 1


@compile_inline
def get_current_step(stack: Stack, depth: int) -> tuple[int, int]:
    return stack.positions[stack.current[depth]], stack.budgets[stack.current[depth]]


@compile_inline
def replace_step(stack: Stack, position: int, budget: int) -> None:
    """Replace the step that the deepest level is trying."""
    step = stack.current[stack.depth]
    stack.positions[step], stack.budgets[step] = position, budget


@compile_inline
def push_level(stack: Stack) -> None:
    stack.depth += 1
    stack.current[stack.depth] = stack.end[stack.depth] = stack.end[stack.depth - 1]


@compile_inline
def move_step_first(stack: Stack, choice: int) -> None:
    """Swap step `choice` >= 0, modulo the step count, to the front of the deepest level."""
    current, end = stack.current[stack.depth], stack.end[stack.depth]
    if current < end:
        step = current + choice % (end - current)
        chosen = stack.positions[step], stack.budgets[step]
        stack.positions[step], stack.budgets[step] = get_current_step(stack, stack.depth)
        replace_step(stack, *chosen)


@compile_inline
def is_exhausted(stack: Stack) -> bool:
    return stack.current[stack.depth] == stack.end[stack.depth]


@compile_inline
def skip_step(stack: Stack) -> None:
    stack.current[stack.depth] += 1
