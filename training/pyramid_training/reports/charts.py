"""Charts of evaluations and training runs, as Matplotlib figures.

`width` is in inches. An agent has the same label and style in every chart of one evaluation.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pyramid_env.support.errors import PyramidError, require_extra, validate_choice
from pyramid_training.evaluation.agent_result import RunRecord
from pyramid_training.evaluation.blunders import CAUSES, FAULTS, KINDS
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.evaluation.spread import Curve, estimate_curve, group_by_recipe
from pyramid_training.learning.runs import Run
from pyramid_training.reports.chart_layout import (
    BAR_HEIGHT,
    GOLD,
    GRAY,
    TEXT_COLOR,
    Chart,
    Layout,
    format_percent_tick,
    measure_text_width,
)

with require_extra("report"):
    from matplotlib.axes import Axes
    from matplotlib.ticker import EngFormatter, MaxNLocator

type RunLike = Run | RunRecord | str | os.PathLike[str]
type LineStyle = dict[str, Any]

# Mid tones, for light and dark pages. The first five are distinguishable with color blindness,
# and each further five have their own dash pattern.
COLORS = (
    *("#2f9e77", "#4f8fd9", "#e39b2d", "#d9614c", "#a077cf"),
    *("#4bb8c9", "#c779a6", "#9aa03a", "#a9774b", "#76839b"),
)
# For the segments of a stacked bar. Each has enough contrast with white text.
_SEGMENT_COLORS = ("#b5452f", "#2d6cb0", "#7a5aa6", "#66707a", "#8a6a14", "#1f7a6e")
DEFAULT_WIDTH = 8.0
_PASS_LABELS = ("pass 1", "pass 2", "pass 3", "a later pass")
_X_LABELS = {"steps": "training steps", "seconds": "seconds of training"}


def get_line_style(index: int) -> LineStyle:
    """The color and dash pattern of series `index`. Every index has a distinct style."""
    dashes = (3, 1.2, *(1, 1.2) * (index // 5 - 1))
    return {"color": COLORS[index % len(COLORS)], "linestyle": (0, dashes) if index > 4 else "-"}


def win_rate_chart(evaluation: Evaluation, width: float = DEFAULT_WIDTH) -> Chart:
    """Each agent's win rate with its 95% interval, and the bound."""
    agents, bound = evaluation.get_ranked_agents(), evaluation.winnable / evaluation.games
    layout, styles = Layout(width), _get_agent_styles(evaluation)
    max_x = max(bound, *(agent.interval[1] for agent in agents))
    layout.add_text(f"the bound: {bound:.1%} can be won", "right" if bound > max_x / 2 else "left")
    values = [
        f"{agent.win_rate:.1%}" + (f", {agent.share_of_bound:.1%} of the bound" if bound else "")
        for agent in agents
    ]
    axes, rows = layout.add_rows(_get_agent_labels(evaluation), values)
    for row, agent in zip(rows, agents, strict=True):
        axes.barh(row, bound, BAR_HEIGHT, color=GRAY, alpha=0.16)
        axes.barh(row, agent.win_rate, BAR_HEIGHT, color=styles[agent.name]["color"])
        axes.plot(agent.interval, (row, row), "|-", color=TEXT_COLOR, linewidth=1.2, markersize=5)
    _draw_reference_line(axes, bound, rows, GOLD)
    axes.set_xlim(0, max_x * 1.005)
    _set_interior_ticks(axes, width, format_percent_tick)
    layout.add_x_label(axes, f"win rate on {evaluation.games:,} deals of {evaluation.rules}")
    return layout.build_chart()


def difference_chart(
    evaluation: Evaluation, baseline: str | None = None, width: float = DEFAULT_WIDTH
) -> Chart:
    """Paired differences in win rate: each agent minus `baseline`, or minus the next best."""
    names = [agent.name for agent in evaluation.get_ranked_agents()]
    if len(names) < 2:
        raise PyramidError(f"difference_chart needs two agents or more, but has only {names}")
    if baseline is None:
        pairs = [evaluation.compare(first, second) for first, second in pairwise(names)]
        labels = [f"{pair.first} over {pair.second}" for pair in pairs]
    else:
        pairs = [evaluation.compare(name, baseline) for name in names if name != baseline]
        labels = [pair.first for pair in pairs]
    layout = Layout(width)
    axes, rows = layout.add_rows(labels, [f"{100 * pair.difference:+z.1f}" for pair in pairs])
    _draw_reference_line(axes, 0, rows, GRAY)
    for row, pair in zip(rows, pairs, strict=True):
        axes.axhspan(row - BAR_HEIGHT / 2, row + BAR_HEIGHT / 2, color=GRAY, alpha=0.12, lw=0)
        interval = 100 * np.array(pair.interval)
        color = TEXT_COLOR if interval.prod() > 0 else GRAY  # gray if it includes zero
        axes.plot(interval, (row, row), "|-", color=color, linewidth=2, markersize=8)
        axes.plot(100 * pair.difference, row, "o", color=color, markersize=6)
    _set_interior_ticks(axes, width, "{x:z.10g}")
    suffix = "" if baseline is None else f" against {baseline}"
    layout.add_x_label(axes, f"points of win rate{suffix}, with 95% intervals")
    return layout.build_chart()


def cleared_chart(evaluation: Evaluation, width: float = DEFAULT_WIDTH) -> Chart:
    """For each agent and number of cards, the share of games that clear at least that many."""
    layout, styles = Layout(width), _get_agent_styles(evaluation)
    max_cleared = evaluation.rules.cards_to_clear
    axes = layout.add_plot(2.6, "cards cleared, at least", "share of games")
    for agent in evaluation.get_ranked_agents():
        counts = np.bincount(agent.cleared, minlength=max_cleared + 1)[::-1].cumsum()[::-1]
        axes.plot(counts / evaluation.games, linewidth=2, clip_on=False, **styles[agent.name])
    axes.set(xlim=(0, max_cleared), ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(int(width) + 4, integer=True, steps=[1, 2, 4, 10]))
    layout.add_legend(list(axes.lines), _get_agent_labels(evaluation))
    return layout.build_chart()


def blunder_chart(evaluation: Evaluation, width: float = DEFAULT_WIDTH) -> Chart:
    """The winnable games that were lost: by fault, by cause, and by the losing move."""
    blunders = {
        agent.name: agent.blunders for agent in evaluation.get_ranked_agents() if agent.blunders
    }
    if not blunders:
        raise PyramidError("blunder_chart needs an evaluation that was made with blunders=True")
    losses = [agent.losses for agent in blunders.values()]
    moves = [agent.losing_moves for agent in blunders.values()]
    panels = {
        "Bad play or bad luck": (FAULTS, [rows["fault"] for rows in losses]),
        "Why it lost": (CAUSES, [rows["cause"] for rows in losses]),
        "When": (_PASS_LABELS, [rows["pass"].clip(max=len(_PASS_LABELS)) - 1 for rows in moves]),
        "Which move": (KINDS, [rows["kind"] for rows in moves]),
    }
    layout = Layout(width)
    for title, (labels, indices) in panels.items():
        counts = np.array([np.bincount(row, minlength=len(labels)) for row in indices])
        totals = [f"{total:,} game{'s' * (total != 1)}" for total in counts.sum(axis=1).tolist()]
        plot_stacked_shares(layout, title, list(blunders), totals, counts, labels)
    return layout.build_chart()


def learning_curve_chart(
    runs: Evaluation | RunLike | Iterable[RunLike],
    against: str = "steps",
    bands: bool = True,
    width: float = DEFAULT_WIDTH,
) -> Chart:
    """The share of the bound on validation deals during training, against steps or seconds.

    `runs` holds runs or their directories, or is an evaluation of them. With `bands`, runs that
    differ only in the seed are drawn as their mean, with a 95% interval over seeds and deals.
    """
    validate_choice("axis", against, _X_LABELS)
    if isinstance(runs, Evaluation):
        records, styles = runs.runs, _get_agent_styles(runs)
    else:
        sources = [runs] if isinstance(runs, Run | RunRecord | str | os.PathLike) else runs
        records = {record.folder: record for record in map(_load_run_record, sources)}
        styles = {name: get_line_style(index) for index, name in enumerate(records)}
    records = {name: record for name, record in records.items() if record.points}
    series = {}
    for names in group_by_recipe(records) if bands else [[name] for name in records]:
        label = names[0] if len(names) == 1 else f"mean of {', '.join(names)}"
        series[label] = [[_get_curve(records[name], against) for name in names]], styles[names[0]]
    return plot_curves(series, against, "share of the bound, in validation", width)


def plot_curves(
    series: Mapping[str, tuple[list[list[Curve]], LineStyle]],
    against: str,
    y_label: str,
    width: float,
) -> Chart:
    """Plot each series' mean over its tasks and runs, with a band if every task has two runs."""
    layout = Layout(width)
    axes = layout.add_plot(2.6, _X_LABELS[against], y_label)
    for tasks, style in series.values():
        x, shares, band = estimate_curve(tasks)
        axes.plot(x, shares, marker="." * (len(x) < 30), linewidth=2, **style)
        if min(map(len, tasks)) > 1:
            axes.fill_between(x, *band, color=style["color"], alpha=0.2, linewidth=0)
    if series:
        layout.add_legend(list(axes.lines), list(series))
    axes.axhline(1, color=GOLD, linewidth=2)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(int(width) + 1, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if against == "steps" else "{x:,.10g}")
    return layout.build_chart()


def plot_stacked_shares(
    layout: Layout,
    title: str,
    names: Sequence[str],
    totals: Sequence[str],
    counts: np.ndarray,
    labels: Sequence[str],
) -> None:
    """Add a stacked bar for each row of `counts`, int (names, labels), unless all are zero."""
    if not (columns := np.flatnonzero(counts.any(axis=0)).tolist()):
        return
    layout.add_text(title, fontweight="bold", fontsize=11)
    axes, rows = layout.add_rows(names, totals)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    starts = shares.cumsum(axis=1) - shares
    for column in columns:
        color = _SEGMENT_COLORS[column]
        axes.barh(rows, shares[:, column], BAR_HEIGHT, starts[:, column], color=color)
        for row, start, share in zip(rows, starts[:, column], shares[:, column], strict=True):
            if share * layout.width > measure_text_width(text := f"{share:.1%}") + 0.05:
                axes.text(start + share / 2, row, text, ha="center", va="center_baseline", c="w")
    axes.set(xlim=(0, 1), xticks=[])
    layout.add_legend(list(axes.containers), [labels[column] for column in columns])


def _load_run_record(run: RunLike) -> RunRecord:
    if isinstance(run, RunRecord):
        return run
    return RunRecord.from_run(run if isinstance(run, Run) else Run.open(run))


def _get_curve(run: RunRecord, against: str) -> Curve:
    x, shares = ([point[key] for point in run.points] for key in (against, "share_of_bound"))
    best = run.points[int(np.argmax(shares))]
    winnable_share = best["win_rate"] / max(shares) if max(shares) else 1
    return Curve(x, shares, winnable_share * run.settings["validation_games"])


def _get_agent_styles(evaluation: Evaluation) -> dict[str, LineStyle]:
    return {agent.name: get_line_style(index) for index, agent in enumerate(evaluation)}


def _get_agent_labels(evaluation: Evaluation) -> list[str]:
    """The agents' names, best first, with their views unless all used the default view."""
    agents = evaluation.get_ranked_agents()
    if all(agent.setting.view == "memory" for agent in agents):
        return [agent.name for agent in agents]
    return [f"{agent.name} ({agent.setting.view} view)" for agent in agents]


def _draw_reference_line(axes: Axes, x: float, rows: list[float], color: str) -> None:
    """Draw a vertical line at `x` across each bar, with gaps for the labels between them."""
    tops, bottoms = np.add(rows, -BAR_HEIGHT / 2), np.add(rows, BAR_HEIGHT / 2)
    axes.vlines([x] * len(rows), tops, bottoms, color, lw=2.5)


def _set_interior_ticks(axes: Axes, width: float, formatter: Any) -> None:
    """Set x ticks, omitting those whose label would extend past the edge of the figure."""
    low, high = axes.get_xlim()
    margin = (high - low) * 0.25 / width
    ticks = MaxNLocator(int(width) + 2, steps=[1, 2, 5, 10]).tick_values(low, high)
    axes.set_xticks([tick for tick in ticks if low + margin < tick < high - margin])
    axes.xaxis.set_major_formatter(formatter)
