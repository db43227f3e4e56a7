"""`pyramid advise`."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress

import click

from pyramid_agents.planner.chances import Chances, chances
from pyramid_agents.planner.sampling import MAX_EFFORT
from pyramid_cli import options
from pyramid_env.deal_files import read_game
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.support.errors import IllegalMove, PyramidError

_MAX_LINE_LENGTH = 1000
_BIAS_NOTES = {
    "": "These are exact: the best that any play can do without peeking.",
    "none": "These are estimates, with 95% intervals. They lean neither way.",
    "high": "These are estimates, with 95% intervals. They lean high, since they count on your "
    "later moves being as good as if you knew the stock.",
}


@click.command()
@click.argument("position", nargs=-1, metavar="[POSITION | FILE | -]")
@options.rules_option
@click.option("--follow", is_flag=True, help="Go on with the game, asking for each card turned.")
@click.option(
    "--effort",
    type=click.IntRange(1, MAX_EFFORT),
    metavar="N",
    help="The maximum number of shuffles for an estimate.  [default: 2000]",
)
@options.json_option
def advise(
    position: tuple[str, ...], rules: Rules, follow: bool, effort: int | None, as_json: bool
) -> None:
    """Give each move's chance of winning, without peeking at the stock.

    FILE holds one position, and - reads it from standard input. POSITION, in quotes, is the
    pyramid from the apex down, with -- for each gap, and then:

    \b
    Waste: 7c 3c 8h     in the order drawn
    Stock: ?? ?? ??     ?? is a card that you haven't seen
    Removed: 7h 6h Kc   needed only beside ??
    Pass: 1

    A full pyramid alone is an opening. A deal, a seed or pysol:N will do too.
    """
    if not position and sys.stdin.isatty():
        raise click.UsageError("give a position, or a file that holds one")
    if follow and position in [(), ("-",)]:
        raise PyramidError("--follow reads your moves from standard input: give a file or text")
    game = read_game(" ".join(position) or "-", rules)
    if not follow:
        _print_advice(game, chances(game, effort=effort), as_json)
        return
    lines, history = _read_input_lines(), list[Game]()
    with suppress(EOFError):
        while True:
            try:
                _read_turned_cards(game, lines)
                advice = chances(game, effort=effort)
                _print_advice(game, advice, as_json)
                if game.won:
                    return
                next_game = _read_move(game, advice, lines)
                history.append(game)
                game = next_game
            except _UndoRequest:
                game = history.pop() if history else game


class _UndoRequest(Exception):
    pass


def _print_advice(game: Game, advice: Chances, as_json: bool) -> None:
    if as_json:
        moves = [
            {"move": str(move), "chance": chance}
            | ({} if advice.exact else {"interval": advice.intervals[move]})
            for move, chance in advice.items()
        ]
        lean = {} if advice.exact else {"lean": advice.lean}
        click.echo(json.dumps({"exact": advice.exact, "moves": moves} | lean))
        return
    if game.unnamed_count:  # a table with an unnamed top card would look complete
        click.echo("The stock's top card wasn't given, so the moves that take it are left out.\n")
    else:
        click.echo(f"{game!r}\n")
    if not advice:
        click.echo("You have won." if game.won else "The game is lost: no removal can come up.")
        return
    click.echo(f"{advice}\n\n{_BIAS_NOTES[advice.lean]}")
    if game.hidden and game.order_known:
        click.echo("The face-down stock's order is not used. pyramid solve uses it.")


def _read_input_lines() -> Iterator[str]:
    stream = click.open_file("-", encoding="utf-8-sig", errors="replace")
    return iter(lambda: stream.readline(_MAX_LINE_LENGTH), "")


def _read_answer(question: str, lines: Iterator[str]) -> str:
    click.echo(f"{question} ", nl=False, err=True)
    answer = next(lines, "quit").strip()
    if not sys.stdin.isatty():
        click.echo(answer, err=True)  # as a terminal would
    if answer.lower() in ("quit", "exit"):
        raise EOFError
    if answer.lower() in ("undo", "u"):
        raise _UndoRequest
    return answer


def _read_turned_cards(game: Game, lines: Iterator[str]) -> None:
    """Prompt for each card that has come face up, in the order turned."""
    while game.unnamed_count:
        hint = f" ({game.unnamed_count} to name, in the order turned)" * (game.unnamed_count > 1)
        words = _read_answer(f"Which card came up{hint}?", lines).replace(",", " ").split()
        try:
            if len(words) > game.unnamed_count:
                raise PyramidError(f"only {game.unnamed_count} came up")
            for word in words:
                game.turn_up(word)
        except PyramidError as error:
            click.echo(f"{error}", err=True)


def _read_move(game: Game, advice: Chances, lines: Iterator[str]) -> Game:
    """The game after the player's move."""
    while True:
        choices = f"Enter for {advice.best.name}, or any move, " if advice else ""
        answer, next_game = (
            _read_answer(f"\nYour move? ({choices}undo or quit)", lines),
            game.copy(),
        )
        try:
            next_game.play("draw" if answer.lower() == "d" else answer or next(iter(advice), ""))
            return next_game
        except IllegalMove as error:
            click.echo(f"{error}", err=True)
