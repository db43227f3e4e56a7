"""Files of deals and positions, read as a stream."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from pyramid_env.deals.deal import Deal, build_deal
from pyramid_env.deals.grammar import MAX_GAME_LENGTH, parse_games
from pyramid_env.deals.position import ParsedGame
from pyramid_env.deals.records import MAX_LINE_LENGTH
from pyramid_env.game import Game, build_game
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError

type Source = str | os.PathLike[str] | TextIO

_FILE_NAME = re.compile(
    r"(?!\d+$|(?i:pysol|seed):)[^\s,;]{1,39}|.{1,255}\.[a-zA-Z]{3,5}|[./~].{0,4096}"
)


def read_deals(source: Source, rules: Rules | str = "classic") -> Iterator[Deal]:
    """The deals in a UTF-8 file, or in an open text stream, one at a time.

    An invalid deal raises `PyramidError` when it is reached, after the deals before it.
    """
    return _read_items(source, Rules.parse(rules), build_deal)


def read_games(source: Source, rules: Rules | str = "classic") -> Iterator[Game]:
    """As `read_deals`, for a file that may hold positions too."""
    parsed = Rules.parse(rules)
    return _read_items(source, parsed, lambda game: build_game(game, parsed))


def read_game(argument: str, rules: Rules | str = "classic") -> Game:
    """The one game that a command was given: as text, as a file, or as `-` for standard input."""
    if argument == "-":
        return Game.parse(
            sys.stdin.buffer.read(MAX_GAME_LENGTH + 1).decode(errors="replace"), rules
        )
    if os.path.exists(argument):
        with _open_text_file(argument) as file:
            return Game.parse(file.read(MAX_GAME_LENGTH + 1), rules)
    refuse_missing_file(argument)
    return Game.parse(argument, rules)


def refuse_missing_file(argument: str) -> None:
    """Raise if `argument`, which names no file, looks more like a file's name than like a game."""
    if _FILE_NAME.fullmatch(argument):
        raise PyramidError(f"there is no file {argument}, and that is not a whole deal")


def _read_items[Item](
    source: Source, rules: Rules, convert: Callable[[ParsedGame], Item]
) -> Iterator[Item]:
    if isinstance(source, str | os.PathLike):
        with _open_text_file(source) as file:
            yield from _read_items(file, rules, convert)
    else:
        yield from map(
            convert, parse_games(iter(lambda: source.readline(MAX_LINE_LENGTH + 1), ""), rules)
        )


@contextmanager
def _open_text_file(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open `path`, and prefix it to any `PyramidError` that is raised while it is open."""
    try:
        # An undecodable byte is harmless in a title, and is a syntax error among cards.
        with open(path, encoding="utf-8", errors="replace") as file:
            yield file
    except OSError as error:
        raise PyramidError(f"can't read {path}: {error.strerror}") from error
    except PyramidError as error:
        raise PyramidError(f"{path}: {error}") from None
