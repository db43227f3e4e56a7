"""The options and the progress bar that subcommands share."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

import click

from pyramid_env.deals.shuffle import MAX_SEED
from pyramid_env.rules import PRESETS, Rules
from pyramid_env.support.errors import PyramidError, format_value
from pyramid_env.support.parallel import MAX_JOBS

_SEED_RANGE = re.compile(r"\s*(\d{1,19})\s*:\s*(\d{1,19})\s*")


class Count(click.IntRange):
    """An integer, which may also be written as 1e6 or 1_000_000."""

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        with suppress(ArithmeticError):
            if (number := Decimal(value)).adjusted() < 20 and number == number.to_integral():
                value = int(number)
        return super().convert(value, param, ctx)


INTEGER = Count()


def _parse_seed_range(text: str) -> range:
    match = _SEED_RANGE.fullmatch(text.replace("_", "").replace(",", ""))
    if match is None:
        raise PyramidError(f"write A:B, as in 0:100 for seeds 0 to 99, not {format_value(text)}")
    first, end = map(int, match.groups())
    if first >= end:
        raise PyramidError(f"{text} holds no seed: A:B runs from A up to but not including B")
    if end > MAX_SEED + 1 or end - first > MAX_SEED:
        raise PyramidError("seeds run from 0 to 2**63 - 1: ask for fewer than all of them")
    return range(first, end)


def _parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise PyramidError(f"give a number of seconds above 0, not {format_value(text)}")


rules_option = click.option(
    "--rules",
    type=Rules.parse,
    default="classic",
    show_default=True,
    metavar="RULES",
    help=f"A preset ({', '.join(PRESETS)}), then any changes, as in relaxed,rows=6,overlap=true.",
)
seeds_option = click.option(
    "--seeds",
    type=_parse_seed_range,
    metavar="A:B",
    help="The deals of seeds A up to but not including B.",
)
games_option = click.option(
    "--games", type=Count(1, MAX_SEED), metavar="N", help="The same as --seeds 0:N."
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, MAX_JOBS),
    metavar="N",
    help="How many cores to use.  [default: all]",
)
ray_option = click.option(
    "--ray", metavar="ADDRESS", help="Do the work on the Ray cluster at HOST:PORT, or auto."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
time_limit_option = click.option(
    "--time-limit",
    type=_parse_seconds,
    metavar="SECONDS",
    help="Give up on a deal after this long, and call it unknown.",
)


def resolve_seeds(seeds: range | None, games: int | None, default: int) -> range:
    """The seeds that `--seeds` or `--games` selects; with neither, the first `default`."""
    if seeds is not None and games is not None:
        raise PyramidError("give --seeds or --games, not both")
    return seeds or range(games or default)


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Callable[[float], Any]]:
    """Yield a function that advances a bar, drawn on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # in a terminal, results print above the bar
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)
