"""Entries as tables, for the terminal, the report, LaTeX and the manual's scoreboard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyramid_env import TASKS, Rules
from pyramid_training.evaluation.results import deduplicate_names
from pyramid_training.reports.summary import Table, format_interval
from pyramid_training.suite import statistics
from pyramid_training.suite.entry import Entry
from pyramid_training.suite.plan import TRACKS

_GAPS = {"memory": "classic minus memory", "few-deals": "few-deals: training minus test"}


class TaskVariant(NamedTuple):
    """A task under the rules and view that an entry played it in."""

    name: str
    rules: str
    view: str

    @property
    def is_current(self) -> bool:
        options = TASKS[self.name]
        return (self.rules, self.view) == (str(Rules.parse(options["rules"])), options["view"])

    @property
    def label(self) -> str:
        return self.name + "*" * (not self.is_current)

    @property
    def full_name(self) -> str:
        return self.name if self.is_current else f"{self.name} ({self.rules})"


def get_task_shares(entry: Entry) -> dict[TaskVariant, float]:
    """The entry's share of the bound on each task that counts towards its score."""
    definitions = statistics.get_task_definitions(entry.results)
    return {TaskVariant(task, *definitions[task]): share for task, share in entry.tasks.items()}


def list_tasks(entries: Iterable[Entry]) -> list[TaskVariant]:
    """Every scored task of any entry, in the suite's order."""
    tasks = {task for entry in entries for task in get_task_shares(entry)}
    return sorted(tasks, key=lambda task: (list(TASKS).index(task.name), not task.is_current, task))


def describe_task_variants(tasks: Iterable[TaskVariant]) -> str:
    """The footnote for the labels with an asterisk, or "" if there are none."""
    variants = ", ".join(task.full_name for task in tasks if not task.is_current)
    return variants and f"* Under other rules than today's task: {variants}."


def group_entries(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Group entries whose scores average the same tasks, under a title that names those tasks.

    The groups with the most tasks come first. Each is sorted by track, then by score, and
    official learners precede the others. Repeated names get a number.
    """
    entries = list(entries)
    groups: dict[tuple[TaskVariant, ...], list[Entry]] = defaultdict(list)
    for entry, name in zip(entries, deduplicate_names(e.name for e in entries), strict=True):
        groups[tuple(get_task_shares(entry))].append(replace(entry, name=name))

    def get_sort_key(entry: Entry) -> tuple[int, bool, float]:
        is_unofficial = entry.track != "reference" and not entry.official
        return TRACKS.index(entry.track), is_unofficial, -(entry.score or 0)

    keys = sorted(groups, key=lambda tasks: (-len(tasks), [not t.is_current for t in tasks], tasks))
    titles = deduplicate_names(map(_describe_task_set, keys))
    return {t: sorted(groups[key], key=get_sort_key) for t, key in zip(titles, keys, strict=True)}


def rank_entries(entries: Iterable[Entry]) -> list[Entry]:
    """The entries in the order of `group_entries`."""
    return [entry for group in group_entries(entries).values() for entry in group]


def _describe_task_set(tasks: Sequence[TaskVariant]) -> str:
    missing = [name for name in TASKS if name not in {task.name for task in tasks}]
    if len(missing) >= len(tasks):
        return ", ".join(task.full_name for task in tasks) or "no task"
    text = f"all tasks but {', '.join(missing)}" if missing else f"all {len(TASKS)} tasks"
    variant_count = sum(not task.is_current for task in tasks)
    return f"{text} ({variant_count} under other rules)" if variant_count else text


def format_seed_count(entry: Entry) -> str:
    """The number of training seeds on each task: "3", or "1 to 3" if it varies."""
    counts = sorted({len(by_seed) for by_seed in entry.results.values()})
    return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"


def build_score_table(title: str, entries: Sequence[Entry]) -> Table:
    """The scores of one group of `group_entries`."""
    rows, has_single_seed = [], False
    for entry in entries:
        summary, cells = statistics.summarize_results(entry.results), ["-"] * 3
        if entry.tasks:
            interval = format_interval(summary["interval"])
            cells = [f"{entry.score:.1%}", interval, f"{summary['iqm']:.1%}"]
            has_single_seed |= "seeds" not in summary["interval_covers"]
        official = "yes" if entry.official else "no"
        rows.append([entry.name, entry.track, *cells, format_seed_count(entry), official])
    header = ["entry", "track", "score", "95% interval", "IQM", "seeds", "official"]
    footnote = "An interval covers the training seeds and the deals."
    footnote += " With one seed it covers the deals only." * has_single_seed
    return Table(header, rows, footnote, f"Scores on {title}")


def build_task_table(entries: Sequence[Entry]) -> Table:
    """The shares by task. It has no rows for a single task, whose share is the score."""
    tasks = list_tasks(entries)
    rows = [[entry.name, *_format_points(get_task_shares(entry), tasks)] for entry in entries]
    header = ["entry", *(task.label for task in tasks)]
    title = "Percent of the bound on each task, as the mean over seeds"
    return Table(header, rows if len(tasks) > 1 else [], describe_task_variants(tasks), title)


def build_gap_table(entries: Sequence[Entry]) -> Table:
    rows = [[e.name, *_format_points(e.gaps, _GAPS, "+z")] for e in entries if e.gaps]
    return Table(["entry", *_GAPS.values()], rows, title="Gaps, in points of the bound")


def build_tables(entries: Sequence[Entry]) -> list[Table]:
    """The scores and the shares by task for each set of tasks, then the gaps."""
    tables: list[Table] = []
    for title, group in group_entries(entries).items():
        tables += build_score_table(title, group), build_task_table(group)
    return [table for table in (*tables, build_gap_table(rank_entries(entries))) if table.rows]


def build_notes(entries: Sequence[Entry]) -> list[str]:
    """The caveats that a reader needs before comparing the scores."""
    notes = []
    for entry in rank_entries(entries):
        if entry.caveats:
            notes.append(f"{entry.name} is not official: {'; '.join(entry.caveats)}.")
        if entry.is_trained_elsewhere:
            notes.append(f"{entry.name} was trained elsewhere: its budget and track are as stated.")
        if unscored := ", ".join(task for task in entry.results if task not in entry.tasks):
            notes.append(f"{entry.name}'s score excludes {unscored}: no deal played is winnable.")
    return notes


def build_comparison_table(
    first: Entry, second: Entry, comparison: statistics.EntryComparison
) -> Table:
    """The differences of `comparison`, by task and on average."""
    parts: dict[str, statistics.TaskComparison | statistics.EntryComparison]
    parts = {**comparison.tasks, "mean": comparison}
    rows = [
        [
            *(name, f"{100 * part.difference:+z.1f}"),
            "{:+z.1f} to {:+z.1f}".format(*(100 * limit for limit in part.interval)),
            f"{part.probability_of_improvement:.2f}",
            f"{part.winnable:,}" if isinstance(part, statistics.TaskComparison) else "-",
        ]
        for name, part in parts.items()
    ]
    footnote = "An interval covers the training seeds and the deals."
    for entry in (first, second):
        if "seeds" not in statistics.list_covered_sources(entry.results, comparison.tasks):
            footnote += f" {entry.name} has one seed on a task, which adds no seed variance."
    header = ["task", "points", "95% interval", "P(improvement)", "winnable deals"]
    return Table(
        header, rows, footnote, f"{first.name} minus {second.name}, in points of the bound"
    )


def _format_points[Key](
    shares: Mapping[Key, float], keys: Iterable[Key], sign: str = ""
) -> list[str]:
    return [f"{100 * shares[key]:{sign}.1f}" if key in shares else "-" for key in keys]
