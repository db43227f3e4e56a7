"""The public chart functions. Each returns a Matplotlib figure that a notebook can display."""

from pyramid_training.reports.charts import (
    blunder_chart,
    cleared_chart,
    difference_chart,
    learning_curve_chart,
    win_rate_chart,
)

__all__ = [
    "blunder_chart",
    "cleared_chart",
    "difference_chart",
    "learning_curve_chart",
    "win_rate_chart",
]
