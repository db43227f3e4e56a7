"""An evaluation as text and tables, for the terminal, notebooks and the report."""

import io
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from pyramid_env.support.stats import compute_wilson_interval
from pyramid_training.evaluation.blunders import FAULTS
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.evaluation.spread import Spread

if TYPE_CHECKING:
    import jinja2
    import rich.console

_COLUMN_GAP = 2


class Table(NamedTuple):
    """Formatted cells. The first column holds names, and the others values."""

    header: list[str]
    rows: list[list[str]]
    footnote: str = ""
    title: str = ""


def format_headline(evaluation: Evaluation) -> str:
    games, winnable = evaluation.games, evaluation.winnable
    return (
        f"{evaluation.rules}: {winnable:,} of {games:,} deals can be won, "
        f"{winnable / games:.1%} ({format_interval(compute_wilson_interval(winnable, games))}). "
        "That is the bound."
    )


def build_results_table(evaluation: Evaluation) -> Table:
    header = ["agent", "view", "win rate", "95% interval", "of the bound", "cleared", "per game"]
    rows = [
        [
            agent.name,
            agent.setting.view + "*" * agent.setting.auto_play,
            f"{agent.win_rate:.1%}",
            format_interval(agent.interval),
            "-" if agent.share_of_bound is None else f"{agent.share_of_bound:.1%}",
            f"{agent.mean_cleared:.1f}",
            format_duration(agent.seconds_per_game),
        ]
        for agent in evaluation
    ]
    auto_play = any(agent.setting.auto_play for agent in evaluation)
    return Table(header, rows, "* with auto-play, which makes the forced moves" * auto_play)


def build_paired_table(evaluation: Evaluation) -> Table:
    """Compare each agent with the next best."""
    rows = []
    for first, second in pairwise(evaluation.get_ranked_agents()):
        pair = evaluation.compare(first.name, second.name)
        low, high = pair.interval
        rows.append(
            [
                f"{pair.first} over {pair.second}",
                f"{100 * pair.difference:+z.1f}",
                f"{100 * low:+z.1f} to {100 * high:+z.1f}",
                f"{pair.only_first:,} to {pair.only_second:,}",
                "<0.001" if pair.p_value < 0.001 else f"{pair.p_value:.3f}",
            ]
        )
    return Table(["on the same deals", "points", "95% interval", "won alone", "p"], rows)


def build_runs_table(evaluation: Evaluation) -> Table:
    def format_spread(spread: Spread | None) -> str:
        return f"{spread.mean:.1%} ± {100 * spread.std:.1f}" if spread else "-"

    rows = [
        [
            ", ".join(group.names),
            format_spread(group.win_rate),
            format_spread(group.share_of_bound),
            format_interval(group.share_of_bound.interval) if group.share_of_bound else "-",
        ]
        for group in evaluation.run_groups()
    ]
    header = ["one recipe, several seeds", "win rate ± s.d.", "of the bound", "95% interval"]
    return Table(header, rows, "The interval covers both the training seeds and the deals.")


def build_losses_table(evaluation: Evaluation) -> Table:
    rows = [
        [
            agent.name,
            *(f"{count:,}" for count in (len(blunders.losses), *blunders.by_fault.values())),
        ]
        for agent in evaluation.get_ranked_agents()
        if (blunders := agent.blunders)
    ]
    return Table(["winnable games lost", "in all", *FAULTS], rows)


def build_tables(evaluation: Evaluation) -> list[Table]:
    builders = build_results_table, build_paired_table, build_runs_table, build_losses_table
    return [table for build in builders if (table := build(evaluation)).rows]


def format_interval(interval: Sequence[float]) -> str:
    return f"{100 * interval[0]:.1f} to {interval[1]:.1%}"


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / scale:.{int(seconds < 10 * scale)}f} {unit}"


def print_summary(evaluation: Evaluation, console: rich.console.Console) -> None:
    console.print(format_headline(evaluation), markup=False, highlight=False)
    print_tables(build_tables(evaluation), evaluation.notes, console)


def print_tables(tables: list[Table], notes: list[str], console: rich.console.Console) -> None:
    import rich.box
    import rich.table
    from rich.text import Text  # unlike str, Text does not parse brackets in a name as markup

    for table in tables:
        title = table.title and f"\n{table.title}"
        for columns in _split_columns(table, console.width):
            rich_table = rich.table.Table(
                box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
            )
            rich_table.add_column(table.header[0], overflow="fold")
            for heading in table.header[columns]:
                rich_table.add_column(heading, justify="right", no_wrap=True)
            for row in table.rows:
                rich_table.add_row(*map(Text, [row[0], *row[columns]]))
            console.print(Text(title, style="bold"), rich_table)
            title = ""
        if table.footnote:
            console.print(Text(table.footnote))
    if notes:
        console.print(Text("\n".join(["", *notes]), style="yellow"))


def _split_columns(table: Table, max_width: int) -> list[slice]:
    """Ranges of the value columns that each fit in `max_width`, beside the unwrapped names."""
    name_width, *widths = (
        max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)
    )
    # A name that is longer than half of a line is wrapped instead.
    available = remaining = max_width - min(name_width, max_width // 2)
    starts = [1]
    for index, width in enumerate(widths, 1):
        if width + _COLUMN_GAP > remaining and index > 1:
            starts.append(index)
            remaining = available
        remaining -= width + _COLUMN_GAP
    return [slice(*limits) for limits in pairwise([*starts, len(table.header)])]


def format_summary(evaluation: Evaluation) -> str:
    from rich.console import Console

    text = io.StringIO()
    print_summary(evaluation, Console(file=text, width=100, force_jupyter=False, color_system=None))
    return text.getvalue().rstrip()


def render_summary_html(evaluation: Evaluation) -> str:
    return (
        load_templates()
        .get_template("summary.html")
        .render(
            headline=format_headline(evaluation),
            tables=build_tables(evaluation),
            notes=evaluation.notes,
        )
    )


@cache
def load_templates() -> jinja2.Environment:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("pyramid_training.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
