"""Run a `Session` in a terminal, or on piped input."""

from collections.abc import Iterator
from typing import IO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pyramid_agents.session import COMMANDS, Reply, Session
from pyramid_env.game import Game
from pyramid_env.support.errors import PyramidError

_START_HELP = "Type the cards to remove (4c 9h, 4 9, K), or draw, undo, hint, check, help or quit."
_GAME_OVER_HELP = "Type back, undo, restart, new or quit."
_MAX_LINE_LENGTH = 1000
_TONE_COLOURS = {"good": "green1", "bad": "light_pink1", "chosen": "gold1", "info": "sky_blue1"}


def play_in_terminal(session: Session, input_stream: IO[str]) -> None:
    """Play until `quit` or the end of input, and then print the solver's verdict."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    _print_table(console, session.game, Reply(f"{session.get_greeting().text}\n{_START_HELP}"))
    for line in _read_commands(console, input_stream):
        if line.lower() in ("quit", "exit"):
            break
        if line.lower() == "help":
            console.print(_build_help_table())
            continue
        previous_state = session.game, session.game.position
        reply = session.handle_text(line)
        if previous_state != (session.game, session.game.position) or (
            reply.marks and console.is_terminal
        ):
            _print_table(console, session.game, reply)
        else:
            console.print(reply.text)
    if session.game.moves and not session.game.over:
        console.print(session.check().text)


def _read_commands(console: Console, input_stream: IO[str]) -> Iterator[str]:
    """The input lines. A blank line means `draw` in a terminal, and is skipped in a pipe."""
    is_interactive = input_stream.isatty()
    while True:
        if is_interactive:
            console.print("> ", end="")
        line = input_stream.readline(_MAX_LINE_LENGTH)
        if not line:
            console.print()
            return
        if len(line) == _MAX_LINE_LENGTH:
            raise PyramidError(
                f"a line has {_MAX_LINE_LENGTH} characters or more: give one move a line"
            )
        if is_interactive:
            yield line.strip() or "draw"
        elif line := line.strip():
            console.print(f"> {line}")
            yield line


def _print_table(console: Console, game: Game, reply: Reply) -> None:
    table = Text(repr(game).replace("\n", " \n"))  # pad the last card of each row
    for card in game.deal.cards:
        foreground = "red3" if card.is_red else "grey3"
        mark = (reply.marks or {}).get(card)
        background = (
            _TONE_COLOURS[mark.tone] if mark else "grey100" if card in game.playable else "grey70"
        )
        table.highlight_regex(rf"[\[ ]{card.name}[\] ]?", f"{foreground} on {background}")
    console.print("", table, sep="\n")
    if reply.text:
        console.print(f"\n{reply.text}", style="bold")
    if game.over:
        console.print("Type new or quit." if game.won else _GAME_OVER_HELP)


def _build_help_table() -> Table:
    table = Table.grid(padding=(0, 3))
    table.add_row("4c 9h", "remove a pair of the cards in brackets; 4 9 will do if just one fits")
    table.add_row("K", "remove a king")
    for name, description in COMMANDS.items():
        table.add_row(f"{name}, {name[0]}" + ", Enter" * (name == "draw"), description)
    table.add_row("quit", "stop, and hear whether the game could still be won")
    return table
