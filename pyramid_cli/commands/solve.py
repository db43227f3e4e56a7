"""`pyramid solve`."""

import io
import os
import sys
from collections.abc import Iterable
from itertools import chain
from typing import cast

import click

from pyramid_cli import options
from pyramid_cli.answers import format_answers
from pyramid_env.deal_files import read_games, refuse_missing_file
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.solver.goals import GOALS, Goal
from pyramid_env.solver.solution import resolve_game
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.parallel import Executor, split_into_chunks


@click.command()
@click.argument("source", nargs=-1, metavar="[DEAL | POSITION | FILE | -]")
@options.seeds_option
@options.games_option
@options.rules_option
@click.option(
    "--goal",
    type=str.lower,
    metavar=f"[{'|'.join(GOALS)}]",
    default="win",
    show_default=True,
    help="Any win; the win with the fewest moves; the most cards that can be cleared; the most "
    "points; or the most cards of a rank, which may be any.",
)
@click.option(
    "--enough",
    type=options.INTEGER,
    metavar="N",
    help="With score or rank=..., the shortest line that reaches N, if any does.",
)
@options.time_limit_option
@options.jobs_option
@options.ray_option
@options.json_option
def solve(
    source: tuple[str, ...],
    seeds: range | None,
    games: int | None,
    rules: Rules,
    goal: str,
    enough: int | None,
    time_limit: float | None,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Say whether deals can be won, and how, or why not.

    DEAL is a seed, pysol:N, or the cards: the pyramid from the apex down, then the stock, as in
    "6d 5h Ah Jd ...". A POSITION is a game part-way through, with -- for a gap and lines
    for "Waste:" and "Stock:". FILE holds any number of either, and - reads standard input.
    """
    parsed_goal = Goal.parse(goal, enough)
    batches: Iterable[list[Game] | list[int]]
    total, batch_size = None, 128 if goal == "win" else 8  # slower goals report after fewer deals
    if seeds or games:
        if source:
            raise PyramidError("give a deal, a file or seeds, not several of them")
        seeds = options.resolve_seeds(seeds, games, default=1)
        batches, total = split_into_chunks(seeds, batch_size), len(seeds)
    else:
        batches = _read_batches(source, rules, batch_size)
    with options.show_progress("Solving", total) as advance:
        for answers in format_answers(
            batches, rules, parsed_goal, time_limit, as_json, Executor(jobs, ray)
        ):
            print("\n".join(answers), flush=True)
            advance(len(answers))


def _read_batches(source: tuple[str, ...], rules: Rules, batch_size: int) -> Iterable[list[Game]]:
    if not source and sys.stdin.isatty():
        raise click.UsageError("give a deal, a file of deals, or --seeds A:B")
    games: Iterable[Game]
    if source in [(), ("-",)]:
        stream = cast(io.TextIOWrapper, sys.stdin)
        stream.reconfigure(encoding="utf-8", errors="replace", newline=None)
        games, is_seekable = read_games(stream, rules), stream.seekable()
    elif all(map(os.path.exists, source)):
        games = chain.from_iterable(read_games(path, rules) for path in source)
        is_seekable = all(map(os.path.isfile, source))
    else:
        if len(source) == 1:
            refuse_missing_file(source[0])
        games, is_seekable = (
            list(read_games(io.StringIO(" ".join(source), newline=None), rules)),
            True,
        )
    # A pipe may block, so each of its deals is solved without waiting for a full batch.
    return split_into_chunks(map(resolve_game, games), batch_size if is_seekable else 1)
