"""A widget for stepping through an agent's game."""

from typing import Any

import numpy as np

from pyramid_agents.review import Review, Step
from pyramid_agents.widgets.table import Button, TableWidget

_BUTTONS = [
    Button("start", "Start", "Home", "the deal as it was laid out"),
    Button("previous", "Previous", "ArrowLeft", "one move back"),
    Button("next", "Next", "ArrowRight", "one move on"),
    Button("end", "End", "End", "how the game ended"),
    Button("blunder", "Losing move", "b", "the move that lost the game"),
]
_VERDICTS = {
    "winnable": "keeps the game winnable",
    "blunder": "loses the game",
    "lost": "is played in a lost game",
}


class ReplayWidget(TableWidget):
    """Opens on the blunder, if there is one. The arguments are those of `Review`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.review = Review(*arguments, **options)
        self._timeline = _build_timeline(self.review.steps)
        super().__init__(_BUTTONS if self.review.blunder else _BUTTONS[:-1])
        self.go_to(self.review.blunder.index if self.review.blunder else 0)

    def go_to(self, index: int) -> None:
        """Show the table after `index` moves."""
        game, marks, caption = self.review.get_scene(index)
        self.index, steps = int(index), self.review.steps
        message = self.review.summary if index == len(steps) else _describe_step(steps[index])
        caption += f" ({self.review.setting})" if self.review.setting else ""
        self._update_view(game, marks, caption, message, timeline=self._timeline, index=self.index)

    def handle_command(self, command: str) -> None:
        step_count = len(self.review.steps)
        indices = {
            "start": 0,
            "previous": max(self.index - 1, 0),
            "next": min(self.index + 1, step_count),
            "end": step_count,
            "blunder": self.review.turning_point,
        }
        self.go_to(indices[command] if command in indices else int(command))


def _build_timeline(steps: list[Step]) -> list[dict[str, object]]:
    """One bar for each step. A forced move has no value, so it repeats the previous decision's."""
    bars: list[dict[str, object]] = []
    value = next((step.value for step in steps if step.value is not None), None)
    for number, step in enumerate(steps, 1):
        value = value if step.value is None else step.value
        title = f"{number}. {step.move.name}"
        bars.append({"title": title, "verdict": step.verdict, "value": value})
    return bars


def _describe_step(step: Step) -> str:
    lines = [f"Solver: {step.move.name} {_VERDICTS[step.verdict]}."]
    if step.winning:
        lines[0] += f" Winning moves: {', '.join(move.name for move in step.winning)}."
    if step.value is not None:
        ranked = sorted(step.probabilities.items(), key=lambda item: -item[1])
        policy = ", ".join(f"{move.name} {probability:.0%}" for move, probability in ranked)
        chance = np.clip(step.value, 0, 1)  # a regression head can overshoot
        lines.append(f"Policy: {policy}. It puts its chance of winning at {chance:.0%}.")
    return "\n".join(lines)
