"""Charts of entries, as Matplotlib figures. `width` is in inches."""

from collections.abc import Iterable
from itertools import batched

import numpy as np

from pyramid_env import TASKS
from pyramid_env.support.errors import PyramidError
from pyramid_training.evaluation.spread import Curve
from pyramid_training.reports.chart_layout import (
    GOLD,
    TEXT_COLOR,
    Chart,
    Layout,
    format_percent_tick,
)
from pyramid_training.reports.charts import (
    DEFAULT_WIDTH,
    LineStyle,
    get_line_style,
    plot_curves,
    plot_stacked_shares,
)
from pyramid_training.suite import statistics, tables
from pyramid_training.suite.entry import Entry
from pyramid_training.suite.task import VALIDATION_DEAL_COUNT

_GRAYS = ("#5f6a74", "#a3abb3", "#808a94", "#c9ced3", "#343c44")


def task_chart(entries: Iterable[Entry], width: float = DEFAULT_WIDTH) -> Chart:
    """Each entry's share of the bound on each task. Reference entries are gray."""
    layout, styles = Layout(width), _assign_styles(entries)
    if not (tasks := tables.list_tasks(styles)):
        raise PyramidError("task_chart needs an entry that played a winnable deal")
    entry_shares = list(map(tables.get_task_shares, styles))
    bar_spacing = 0.84 / max(sum(task in shares for shares in entry_shares) for task in tasks)
    for row in batched(tasks, 8 if width > 6 else 4, strict=False):
        axes = layout.add_plot(2.4 if width > 6 else 1.5, "", "share of the bound, on test deals")
        heights = np.array([[shares.get(task, np.nan) for task in row] for shares in entry_shares])
        has_task = ~np.isnan(heights)
        # Each task's bars are adjacent, with no gap for an entry that lacks the task.
        offsets = bar_spacing * (has_task.cumsum(axis=0) - 1 - has_task.sum(axis=0) / 2)
        for index, style in enumerate(styles.values()):
            # The edge distinguishes a share of 0 from a task that was not run.
            bars = np.arange(len(row)) + offsets[index], heights[index], 0.75 * bar_spacing
            axes.bar(*bars, align="edge", color=style["color"], ec=style["color"], clip_on=False)
        axes.axhline(1, color=GOLD, linewidth=2)
        axes.set(xlim=(-0.5, len(row) - 0.5), ylim=(0, 1.02))
        labels = [task.label for task in row]
        axes.set_xticks(range(len(row)), labels, color=TEXT_COLOR, fontsize=9.5)
        axes.grid(False, axis="x")
    names = [f"{entry.name} ({entry.track})" for entry in styles]
    layout.add_legend([*axes.containers, axes.lines[0]], [*names, "the bound"])
    if footnote := tables.describe_task_variants(tasks):
        layout.add_text(footnote)
    return layout.build_chart()


def plot_performance_profiles(entries: Iterable[Entry], width: float = DEFAULT_WIDTH) -> Chart:
    """The fraction of each entry's runs above each share of the bound, on the tasks in common."""
    layout, styles = Layout(width), _assign_styles(entries)
    if not (tasks := _find_common_tasks(list(styles))):
        raise PyramidError(f"entries={[entry.name for entry in styles]} have no task in common")
    axes = layout.add_plot(
        2.6, "share of the bound", f"runs with a higher share, on {_format_tasks(tasks)}"
    )
    for entry, style in styles.items():
        scores = statistics.get_run_scores({task: entry.results[task] for task in tasks})
        thresholds = np.unique(np.concatenate([[0, 1], *scores.values()]))
        fractions = statistics.compute_performance_profile(scores, thresholds)
        axes.step(thresholds, fractions, where="post", linewidth=2, clip_on=False, **style)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.xaxis.set_major_formatter(format_percent_tick)
    layout.add_legend(list(axes.lines), [entry.name for entry in styles])
    return layout.build_chart()


def plot_sample_efficiency(entries: Iterable[Entry], width: float = DEFAULT_WIDTH) -> Chart:
    """Each entry's validation score against training steps, on the tasks in common.

    The band is a 95% interval over seeds and deals. An entry without curves is omitted.
    """
    styles = _assign_styles(entries)
    if not (tasks := find_curve_tasks(styles)):
        names = [entry.name for entry in styles]
        raise PyramidError(f"entries={names} have no task with learning curves in common")
    series = {
        entry.name: ([curves[task] for task in tasks], style)
        for entry, style in styles.items()
        if (curves := get_curves(entry))
    }
    y_label = f"mean share of the bound in validation, on {_format_tasks(tasks)}"
    return plot_curves(series, "steps", y_label, width)


def curve_chart(entry: Entry, width: float = DEFAULT_WIDTH) -> Chart:
    """An entry's learning curve on each task: the mean over its seeds, with a 95% band."""
    series = {
        task: ([curves], get_line_style(list(TASKS).index(task)))
        for task, curves in get_curves(entry).items()
    }
    return plot_curves(series, "steps", "share of the bound, in validation", width)


def loss_chart(entry: Entry, width: float = DEFAULT_WIDTH) -> Chart:
    """An entry's lost winnable games on each task, by cause and by fault, averaged over seeds."""
    layout, tasks = Layout(width), list(entry.tasks)
    totals = [_describe_losses(entry, task) for task in tasks]
    for key, title in {"cause": "Why it lost", "fault": "Bad play or bad luck"}.items():
        losses = [entry.losses(task, key) for task in tasks]
        labels = list(max(losses, key=len, default=()))
        counts = np.array([[counts.get(label, 0) for label in labels] for counts in losses])
        plot_stacked_shares(layout, title, tasks, totals, counts, labels)
    return layout.build_chart()


def get_curves(entry: Entry) -> dict[str, list[Curve]]:
    """The learning curve of each run, for the scored tasks on which every run has one."""
    return {
        task: [
            Curve(
                [p[0] for p in points],
                [p[1] for p in points],
                VALIDATION_DEAL_COUNT * result.winnable / result.games,
            )
            for points, result in zip(by_seed.values(), entry.results[task].values(), strict=True)
        ]
        for task, by_seed in entry.curves.items()
        if task in entry.tasks and by_seed and all(by_seed.values())
    }


def find_curve_tasks(entries: Iterable[Entry]) -> list[str]:
    """The tasks on which all the entries that have any learning curve can be compared."""
    curves = {entry: by_task for entry in entries if (by_task := get_curves(entry))}
    tasks = _find_common_tasks(list(curves))
    return [task for task in tasks if all(task in by_task for by_task in curves.values())]


def _describe_losses(entry: Entry, task: str) -> str:
    results = entry.results[task].values()
    losses, winnable = np.mean([(r.winnable - r.agents[0].wins, r.winnable) for r in results], 0)
    text = f"{round(losses, 1):,.10g} of {winnable:,.0f}"
    return text if len(results) == 1 else f"{text}, mean of {len(results)} seeds"


def _assign_styles(entries: Iterable[Entry]) -> dict[Entry, LineStyle]:
    """Rank `entries` and give each a style, with the reference entries last and gray."""
    ranked = tables.rank_entries(entries)
    learners = [entry for entry in ranked if entry.track != "reference"]
    styles = {entry: get_line_style(index) for index, entry in enumerate(learners)}
    for index, entry in enumerate(entry for entry in ranked if entry not in learners):
        styles[entry] = get_line_style(5 * index) | {"color": _GRAYS[index % len(_GRAYS)]}
    return styles


def _find_common_tasks(entries: list[Entry]) -> list[str]:
    """The scored tasks that every entry played under the same rules."""
    shares = list(map(tables.get_task_shares, entries))
    return [task.name for task in tables.list_tasks(entries) if all(task in s for s in shares)]


def _format_tasks(tasks: list[str]) -> str:
    return f"all {len(TASKS)} tasks" if len(tasks) == len(TASKS) else ", ".join(tasks)
