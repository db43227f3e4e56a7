"""`pyramid replay`."""

import re
import sys
from contextlib import redirect_stdout
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyramid_cli.options import rules_option
from pyramid_cli.outputs import agent_options, check_outputs
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.support.errors import IllegalMove, PyramidError

if TYPE_CHECKING:
    from pyramid_agents.review import Review


@click.command()
@click.argument("agent", required=False)
@click.option("--seed", type=int, required=True, metavar="S", help="The deal to play.")
@click.option("--moves", metavar="TEXT", help='Instead of an agent: "4c 9h, draw 3 times, Ks".')
@rules_option
@click.option("--out", type=Path, metavar="FILE.gif", help="Write a GIF instead of the moves.")
@agent_options
def replay(
    agent: str | None,
    seed: int,
    moves: str | None,
    rules: Rules,
    out: Path | None,
    view: str | None,
    auto_play: bool | None,
    agent_seed: int,
    **loading: Any,
) -> None:
    """Show an agent's game, and the move that lost it, as text or a GIF.

    AGENT is solver, or anything that `pyramid evaluate` takes.
    """
    from pyramid_agents.agent import AgentWrapper
    from pyramid_agents.review import Review
    from pyramid_training import load_agent

    if (agent is None) == (moves is None):
        raise PyramidError("give exactly one of AGENT and --moves")
    if out is not None and out.suffix.lower() != ".gif":
        raise PyramidError(f"--out writes a GIF, so its name must end in .gif: {out}")
    check_outputs({"--out": out}, [agent] if agent else [])
    game = Game(seed, rules)
    with redirect_stdout(sys.stderr):  # keep the agent's own output out of the replay
        if agent is None:
            review = Review(_play_moves(game.copy(), moves or ""))
        elif agent == "solver":
            review = Review(agent, seed, rules, view)
        else:
            loaded = load_agent(agent, rules, agent_seed, **loading)
            review = Review(AgentWrapper(loaded, loaded, agent), seed, rules, view, auto_play)
    lines = [f"{agent}, in the {review.setting}.", ""] if review.setting else []
    if out is None:
        lines += [repr(game), "", *_format_moves(review), "", repr(review.game), ""]
    else:
        review.save_gif(out)
    click.echo("\n".join([*lines, review.summary, *([f"Wrote {out}"] if out else [])]))


def _play_moves(game: Game, text: str) -> Game:
    """Play the moves in `text`. They may be numbered, as in a report or by `pyramid solve`."""
    if re.fullmatch(r"(\s*\d+\. [^\n.]+(\n|$)){2,}+\s*", text):
        text = re.sub(r"\d+\.", "", text)
    for step in re.split(r"[,;.\n]|\(\d+\)", text):
        if step := " ".join(step.split()):  # a report has non-breaking spaces
            repeat = re.fullmatch(r"(.+) (\d{1,4}) times", step)
            try:
                for _ in range(int(repeat[2]) if repeat else 1):
                    game.play(repeat[1] if repeat else step)
            except IllegalMove as error:
                raise PyramidError(f"--moves: at move {len(game.moves) + 1}, {error}") from error
    return game


def _format_moves(review: Review) -> list[str]:
    """The moves, with each run of draws on one line."""
    lines, number = [], 1
    for (move, verdict), run in groupby(review.steps, lambda step: (step.move, step.verdict)):
        count = len(list(run))
        name = move.name if count == 1 else f"{move.name} {count} times"
        lines.append(f"{number:4}. {name}" + "   <- loses the game" * (verdict == "blunder"))
        number += count
    return lines
