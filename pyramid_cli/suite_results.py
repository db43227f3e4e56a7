"""`pyramid suite score` and `pyramid suite compare`, which read entries and play nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console

from pyramid_cli import options
from pyramid_cli.outputs import SUITE_OUTPUT_KINDS, check_outputs
from pyramid_training.evaluation.results import deduplicate_names
from pyramid_training.reports.summary import print_tables
from pyramid_training.suite import Entry, exports, statistics, tables


@click.command("score")
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=Path)
@click.option("--report", type=Path, metavar="FILE.html", help="Write a page with charts.")
@click.option("--csv", type=Path, metavar="FILE.csv", help="Write a row for each entry.")
@click.option("--latex", type=Path, metavar="FILE.tex", help="Write the tables for a paper.")
@options.json_option
def score_entries(
    directories: list[Path],
    report: Path | None,
    csv: Path | None,
    latex: Path | None,
    as_json: bool,
) -> None:
    """Score entries from their stored results."""
    entries = _open_entries(directories)
    check_outputs({"--report": report, "--csv": csv, "--latex": latex}, kinds=SUITE_OUTPUT_KINDS)
    if csv:
        exports.write_csv(entries, csv)
    if latex:
        exports.write_latex(entries, latex)
    if report:
        from pyramid_training.suite.report import write_report

        write_report(entries, report)
    print_entries(entries, as_json)


@click.command("compare")
@click.argument("directories", metavar="DIR DIR", nargs=2, type=Path)
@options.json_option
def compare_entries(directories: tuple[Path, Path], as_json: bool) -> None:
    """Subtract the second entry's score from the first's, on the tasks and deals in common."""
    first, second = _open_entries(directories)
    comparison = statistics.compare_results(first.results, second.results)
    notes = [f"{task} is excluded: {reason}." for task, reason in comparison.excluded_tasks.items()]
    notes += tables.build_notes([first, second])
    if as_json:
        names = {"first": first.name, "second": second.name}
        click.echo(json.dumps(names | comparison.as_dict() | {"notes": notes}))
    else:
        print_tables([tables.build_comparison_table(first, second, comparison)], notes, Console())


def print_entries(entries: list[Entry], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"entries": [entry.as_dict() for entry in entries]}))
    else:
        print_tables(tables.build_tables(entries), tables.build_notes(entries), Console())


def _open_entries(directories: Sequence[Path]) -> list[Entry]:
    """Open each entry, named by the shortest suffix of its path that no other path ends with."""
    paths, names = [directory.resolve().parts for directory in directories], []
    for parts in paths:
        length = 1
        while any(other != parts and other[-length:] == parts[-length:] for other in paths):
            length += 1
        names.append(Path(*parts[-length:]).as_posix())
    named_directories = zip(deduplicate_names(names), directories, strict=True)
    return [replace(Entry.open(directory), name=name) for name, directory in named_directories]
