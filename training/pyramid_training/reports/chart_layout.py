"""Top-down chart layout, in inches, for labels of any length at any width.

Labels wrap instead of being truncated, and a bar's label is drawn above it.
"""

import io
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from pyramid_env.support.errors import require_extra

with require_extra("report"):
    from matplotlib import font_manager
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
    from matplotlib.transforms import ScaledTranslation

TEXT_COLOR, GRAY, GOLD = "#2b333b", "#8a949e", "#c9971c"
BAR_HEIGHT, _LINE_HEIGHT = 0.2, 0.19
_MARGIN, _FONT_SIZE, _LEGEND_HANDLE_WIDTH = 0.06, 10, 0.65
_TEXT_STYLE: dict[str, Any] = {"color": TEXT_COLOR, "fontsize": _FONT_SIZE, "parse_math": False}


class Chart(Figure):
    """A figure that a notebook displays without pyplot. `savefig` writes it to a file."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=160)
        return file.getvalue(), {"width": int(90 * self.get_figwidth())}


class Layout:
    """Builds a chart: each `add_*` method appends an element below the previous one."""

    def __init__(self, width: float) -> None:
        self.width = width - 2 * _MARGIN
        self._chart, self._height = Chart((width, 1)), _MARGIN
        corner = ScaledTranslation(0, 1, self._chart.transFigure)  # type: ignore[arg-type]
        self._from_top_left = self._chart.dpi_scale_trans + corner
        self._axes_spans: list[tuple[Axes, float, float]] = []  # each with its top and bottom

    def build_chart(self) -> Chart:
        width, height = self._chart.get_figwidth(), self._height + _MARGIN
        self._chart.set_figheight(height)
        for axes, top, bottom in self._axes_spans:
            left = right = _MARGIN
            if labels := [label.get_text() for label in axes.get_yticklabels()]:
                left, right = max(0.5, 0.1 + max(map(measure_text_width, labels))), 0.25
            size = (width - left - right) / width, (bottom - top) / height
            axes.set_position((left / width, 1 - bottom / height, *size))
        return self._chart

    def add_plot(self, height: float, x_label: str, y_label: str) -> Axes:
        """Add axes with a grid, whose y values are fractions shown as percentages."""
        self.add_text(y_label)
        self._height += _LINE_HEIGHT / 2
        axes = self._add_axes(height)
        axes.grid(color=GRAY, alpha=0.25, linewidth=0.8)
        axes.yaxis.set_major_locator(MaxNLocator(int(3 * height) + 1, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(format_percent_tick)
        self.add_x_label(axes, x_label)
        return axes

    def add_rows(self, names: Sequence[str], values: Sequence[str]) -> tuple[Axes, list[float]]:
        """Add axes with a labeled row for each name. Also returns the y of each bar's center."""
        labels, centers, height = [], [], 0.0
        for name, value in zip(names, values, strict=True):
            lines = wrap_text(name, self.width)
            value_wraps = measure_text_width(f"{lines[-1]}   {value}") > self.width
            labels.append((height, 0, "left", "\n".join(lines)))
            height += _LINE_HEIGHT * (len(lines) + value_wraps)
            labels.append((height - _LINE_HEIGHT, 1, "right", value))
            centers.append(height + BAR_HEIGHT / 2)
            height += BAR_HEIGHT + 0.7 * _LINE_HEIGHT
        axes = self._add_axes(height - _LINE_HEIGHT / 2)
        axes.set(ylim=(height - _LINE_HEIGHT / 2, 0), yticks=[])
        transform = axes.get_yaxis_transform()
        for y, x, alignment, text in labels:
            axes.text(x, y, text, transform=transform, ha=alignment, va="top", **_TEXT_STYLE)
        return axes, centers

    def add_x_label(self, axes: Axes, text: str) -> None:
        lines = wrap_text(text, self.width - 0.7)
        axes.set_xlabel("\n".join(lines), **_TEXT_STYLE)
        self._height += 0.35 + _LINE_HEIGHT * len(lines)

    def add_text(self, text: str, alignment: str = "left", **style: Any) -> None:
        lines, x = wrap_text(text, self.width), _MARGIN + self.width * (alignment == "right")
        style = _TEXT_STYLE | style | {"transform": self._from_top_left}
        self._chart.text(x, -self._height, "\n".join(lines), ha=alignment, va="top", **style)
        self._height += _LINE_HEIGHT * len(lines) + 0.04

    def add_legend(self, handles: Sequence[Any], names: Sequence[str]) -> None:
        labels = [wrap_text(name, self.width - _LEGEND_HANDLE_WIDTH) for name in names]
        max_width = max(measure_text_width(line) for lines in labels for line in lines)
        column_count = max(1, int(self.width / (max_width + _LEGEND_HANDLE_WIDTH)))
        if column_count > 1:
            line_count = -(-len(labels) // column_count) * max(map(len, labels))
        else:
            line_count = sum(map(len, labels))
        # Matplotlib drops labels that start with "_", so the real ones are set afterwards.
        legend = self._chart.legend(
            *(handles, ["?"] * len(names)),
            loc="upper left",
            ncols=column_count,
            frameon=False,
            fontsize=_FONT_SIZE,
            borderpad=0,
            borderaxespad=0.2,
            labelspacing=0.35,
            columnspacing=1.2,
            bbox_to_anchor=(_MARGIN, -self._height),
            bbox_transform=self._from_top_left,
        )
        self._height += _LINE_HEIGHT * (line_count + 1)
        for text, lines in zip(legend.get_texts(), labels, strict=True):
            text.set(text="\n".join(lines), **_TEXT_STYLE)

    def _add_axes(self, height: float) -> Axes:
        axes = self._chart.add_axes((0, 0, 1, 1), axisbelow=True)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, pad=5, labelcolor=TEXT_COLOR, labelsize=_FONT_SIZE)
        self._axes_spans.append((axes, self._height, self._height + height))
        self._height += height
        return axes


def format_percent_tick(fraction: float, _position: float = 0) -> str:
    """Format a tick with every digit that it has: 0.825 is 82.5%, and 0.8 is 80%."""
    return f"{round(100 * fraction, 8):z.10g}%"


def wrap_text(text: str, width: float) -> list[str]:
    """Split `text` into lines of at most `width` inches, after a space or a slash if possible."""
    lines = [""]
    for word in re.findall(r"[^ /]*[ /]?", text):
        for fragment in [word] if measure_text_width(word) <= width else word:
            if lines[-1] and measure_text_width(lines[-1] + fragment.rstrip()) > width:
                lines.append("")
            lines[-1] += fragment
    return [line.rstrip() for line in lines]


def measure_text_width(text: str) -> float:
    """The width in inches, plus 3% for the font that a browser substitutes."""
    return 1.03 * _FONT_SIZE / 72 * sum(map(_measure_glyph_ems, text))


@cache
def _measure_glyph_ems(character: str) -> float:
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if unicodedata.east_asian_width(character) in "WF" or not font.get_char_index(ord(character)):
        return 1.25
    font.set_size(1, 7200)  # 100 pixels per em
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100
