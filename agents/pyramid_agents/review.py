"""A played game, move by move, with the policy's outputs and the solver's verdicts."""

import os
import re
from collections import ChainMap, Counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pyramid_agents.agent import Agent, AgentWrapper, Setting, get_capabilities
from pyramid_agents.built_in import make_agent
from pyramid_agents.playing import play_games, rewind_game
from pyramid_env.deals.deal import DealLike
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.render.animation import save_gif
from pyramid_env.render.layout import Target
from pyramid_env.render.notebook import render_figure_html
from pyramid_env.render.picture import Mark, Marks, get_move_targets, mark_move, picture
from pyramid_env.rules import Rules
from pyramid_env.solver import Blunder, Judge, explain, solve
from pyramid_env.solver.solution import resolve_game
from pyramid_env.support.errors import PyramidError, format_value, validate_integer

_MIN_LABELLED_PROBABILITY = 0.005  # a smaller one would be rounded to 0%
_DRAW_SECONDS, _REMOVAL_SECONDS, _PAUSE_SECONDS = 0.3, 0.8, 3.0

type _Assessment = tuple[np.ndarray, np.ndarray]  # probabilities (1, 46) and values (1,)


class Step(NamedTuple):
    """One move of a reviewed game.

    Attributes:
        before: the game before `move`.
        winning: the moves that keep the game winnable; empty once it is lost.
        probabilities, value: the policy's probability of each legal move, and its estimate of its
            chance of winning. Empty and None for a forced move, or an agent without `assess`.
    """

    before: Game
    move: Move
    winning: list[Move]
    probabilities: dict[Move, float]
    value: float | None

    @property
    def verdict(self) -> str:
        """`winnable` if the game still is after the move, `blunder`, or `lost` if it was before."""
        return "winnable" if self.move in self.winning else "blunder" if self.winning else "lost"


class Review:
    """The game that an agent plays on a deal. A notebook displays its turning point.

    Args:
        agent: an agent; whatever `make_agent` takes; `solver`, which plays the shortest win or
            else the line that clears the most cards; or a played `Game`, with no `deal`.
        rules: classic, unless given or set by the `Game`.
        view, auto_play: default to the agent's own.
        trust: let a run import the network that it names.

    Attributes:
        game: the game as it ended.
        steps: one for each move, including forced moves.
        blunder: the move that lost a winnable game, or None.
        setting: the agent's view and `auto_play`; None for the solver, and for a `Game`.
    """

    def __init__(
        self,
        agent: Agent | Game | str | os.PathLike[str],
        deal: DealLike | None = None,
        rules: Rules | str | None = None,
        view: str | None = None,
        auto_play: bool | None = None,
        trust: bool = False,
    ) -> None:
        self.setting: Setting | None = None
        self._masked_count = 0
        assessment_by_move_index: dict[int, _Assessment] = {}
        if isinstance(agent, Game):
            if (deal, view, auto_play) != (None, None, None):
                raise PyramidError("agent is a played Game: omit deal, view and auto_play")
            game, moves = rewind_game(resolve_game(agent, rules), 0), agent.moves
        elif isinstance(agent, str) and agent == "solver":
            if view not in (None, "open"):
                raise PyramidError(f"solver can't play in the {view} view: it sees every card")
            game = Game(deal, "classic" if rules is None else rules)
            moves = solve(game, goal="shortest").moves or solve(game, goal="most-cards").moves
        else:
            rules = Rules.parse("classic" if rules is None else rules)
            agent, assessments = _record_assessments(_resolve_agent(agent, rules, trust))
            game = Game(deal, rules)
            played = play_games(agent, [game.deal], rules, view, auto_play)
            moves, self.setting = played.game(0).moves, played.setting
            self._masked_count = int(played.masked.sum())
            # A masked action repeats an index, and the later, legal action overwrites it.
            move_indices = played.move_indices[0].tolist()
            assessment_by_move_index = dict(zip(move_indices, assessments, strict=False))
        judge = Judge(game.deal, game.rules)
        self.game, self.steps = game, []
        for index, move in enumerate(moves):
            step = Step(game.copy(), move, judge.winning_moves(game), {}, None)
            if index in assessment_by_move_index:
                (row,), (value,) = assessment_by_move_index[index]
                probabilities = {legal: float(row[legal.action]) for legal in game.legal_moves()}
                chance = None if np.isnan(value) else float(value)
                step = step._replace(probabilities=probabilities, value=chance)
            self.steps.append(step)
            game.play(move)
        self.blunder = judge.first_blunder(game)

    @property
    def summary(self) -> str:
        """How the game ended, and why."""
        game = self.game
        if game.won:
            return f"Won in {len(game.moves)} moves."
        if self.blunder:
            return format_blunder(self.blunder)
        if explanation := explain(rewind_game(game, 0)):
            return f"{format_unwinnable(game)} {explanation}"
        masked = f" and {self._masked_count:,} masked actions" * bool(self._masked_count)
        return f"Stopped after {len(game.moves)} moves{masked}, while the game could still be won."

    def picture(self, index: int, scale: int = 1) -> Image.Image:
        """The table before `steps[index]`, or at the game's end if `index` is `len(steps)`."""
        return picture(*self.get_scene(index), scale)

    def get_scene(self, index: int) -> tuple[Game, Marks, str]:
        """The game, marks and caption of `picture(index)`."""
        if validate_integer("index", index, 0, len(self.steps)) == len(self.steps):
            return self.game, {}, re.split("[.:]", self.summary)[0]
        step = self.steps[index]
        totals: Counter[Target] = Counter()
        if len(step.probabilities) > 1:  # 100% on the only legal move is uninformative
            for move, probability in step.probabilities.items():
                totals.update(dict.fromkeys(get_move_targets(move), probability))
        labels = {
            target: f"{total:.0%}"
            for target, total in totals.items()
            if total > _MIN_LABELLED_PROBABILITY
        }
        marks = dict.fromkeys(labels, Mark("info"))
        caption = f"Move {index + 1}: {step.move.name}"
        if step.verdict == "blunder":
            marks |= mark_move(step.winning[0], "good") | mark_move(step.move, "bad")
            caption += f" loses the game, and {step.winning[0].name} would have won"
        else:
            marks |= mark_move(step.move, "chosen")
        marks = {target: Mark(mark.tone, labels.get(target, "")) for target, mark in marks.items()}
        return step.before, marks, caption

    @property
    def turning_point(self) -> int:
        """The blunder's index, or `len(steps)` if there is none."""
        return self.blunder.index if self.blunder else len(self.steps)

    def save_gif(self, path: str | os.PathLike[str]) -> None:
        """Write the game as a GIF, with short frames for draws and a pause on the blunder."""
        seconds = [_REMOVAL_SECONDS if step.move.cards else _DRAW_SECONDS for step in self.steps]
        seconds.append(_PAUSE_SECONDS)
        seconds[self.turning_point] = _PAUSE_SECONDS
        save_gif(self.picture, seconds, path)

    def _repr_html_(self) -> str:
        return render_figure_html(self.picture(self.turning_point), self.summary)

    def __repr__(self) -> str:
        return f"<Review: {self.summary}>"


def format_unwinnable(game: Game) -> str:
    return f"No play could have won {'this deal' if game.from_deal else 'from that position'}."


def format_better_moves(blunder: Blunder) -> str:
    return " or ".join(move.name for move in blunder.better)


def format_blunder(blunder: Blunder) -> str:
    move = f"Move {blunder.index + 1} ({blunder.move.name})"
    return f"{move} lost the game: {format_better_moves(blunder)} would have won."


def mark_blunder(blunder: Blunder) -> Marks:
    """Red marks for the losing move, which take precedence over green ones for winning moves."""
    marks = [mark_move(move, "good", "wins") for move in blunder.better]
    return ChainMap(mark_move(blunder.move, "bad", "loses"), *marks)


def _resolve_agent(agent: Any, rules: Rules, trust: bool) -> Agent:
    if isinstance(agent, str | os.PathLike):
        loaded = make_agent(agent, rules, trust=trust)
        return AgentWrapper(loaded, loaded, os.fspath(agent))
    if isinstance(agent, type) or not callable(agent):
        raise PyramidError(
            "agent must be an agent's name, a run directory, an agent instance or a played Game, "
            f'not {format_value(agent)}. The deal comes second, as in ("tips", 7)'
        )
    return agent


def _record_assessments(agent: Any) -> tuple[Agent, list[_Assessment]]:
    """Wrap `agent` to call `assess` before each decision, and append the result to the list."""
    assessments: list[_Assessment] = []
    if (assess := get_capabilities(agent).assess) is None:
        return agent, assessments

    def assess_and_call(*arguments: Any) -> np.ndarray:
        assessments.append(assess(*arguments))  # first, since the call advances its memory
        return agent(*arguments)

    return AgentWrapper(agent, assess_and_call), assessments
