"""Entries' scores as CSV and LaTeX files."""

import csv
import os
import re
import textwrap
from collections.abc import Sequence

from pyramid_env.support.outputs import write_output
from pyramid_training.evaluation.deal_rows import escape_formula
from pyramid_training.reports.summary import Table
from pyramid_training.suite import statistics, tables
from pyramid_training.suite.entry import Entry

_CSV_HEADER = (
    *("entry", "track", "official", "seeds", "task_count"),
    *("score", "interval_low", "interval_high", "interval_covers", "iqm"),
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at a row's start, arguments of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "'": r"\textquotesingle{}"}
)


def write_csv(entries: Sequence[Entry], path: str | os.PathLike[str]) -> None:
    """Write a row for each entry, with unrounded shares and a column for each task."""
    tasks = tables.list_tasks(entries)
    rows: list[list[object]] = [[*_CSV_HEADER, *(task.full_name for task in tasks)]]
    for entry in tables.rank_entries(entries):
        summary, shares = statistics.summarize_results(entry.results), tables.get_task_shares(entry)
        rows.append(
            [
                *(escape_formula(entry.name), entry.track, int(entry.official), len(entry.seeds)),
                *(len(shares), entry.score, *(summary["interval"] or [None, None])),
                *(" and ".join(summary["interval_covers"]), summary["iqm"]),
                *map(shares.get, tasks),
            ]
        )
    with (
        write_output(path, "suite CSV") as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def write_latex(entries: Sequence[Entry], path: str | os.PathLike[str]) -> None:
    """Write each table as a `tabular` that needs no package, and the notes as comments."""
    comments = [
        f"% {line}" for line in ("Written by pyramid suite score.", *tables.build_notes(entries))
    ]
    blocks = ["\n".join(comments), *map(_format_tabular, tables.build_tables(entries))]
    with write_output(path, "LaTeX table") as temporary_path:
        temporary_path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _format_tabular(table: Table) -> str:
    header, *rows = (
        " & ".join(map(_escape_latex, row)) + r" \\" for row in (table.header, *table.rows)
    )
    column_count = len(table.header)
    span = rf"\multicolumn{{{column_count}}}{{l}}"
    footnote_lines = textwrap.wrap(table.footnote, 80)
    return "\n".join(
        [
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",  # eight tasks fit an article's width
            rf"\begin{{tabular}}{{l{'r' * (column_count - 1)}}}",
            rf"{span}{{\textbf{{{_escape_latex(table.title)}}}}} \\",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            *(rf"{span}{{{_escape_latex(line)}}} \\" for line in footnote_lines),
            r"\end{tabular}}",
        ]
    )


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # "--" is a ligature
