"""Self-contained HTML pages, with their charts and images embedded."""

import io
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from markupsafe import Markup

from pyramid_env.support.outputs import write_output
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.reports import charts, summary
from pyramid_training.reports.lost_games import select_lost_games

# In inches. A wide chart's text would be too small to read when scaled down to a phone.
_CHART_WIDTHS = {"wide": 8.0, "narrow": 3.6}


def write_report(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    write_page(
        *(path, "evaluation report", "report.html"),
        evaluation=evaluation,
        summary=summary,
        charts=charts,
        render_chart=partial(render_chart, subject=evaluation),
        lost_games=select_lost_games(evaluation),
    )


def write_page(path: str | os.PathLike[str], kind: str, template: str, **context: object) -> None:
    """Render `template` with `context`, and write it to `path` as an output of `kind`."""
    html = summary.load_templates().get_template(template).render(**context)
    with write_output(path, kind) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def render_chart(draw: Callable[..., charts.Chart], subject: Any, **options: Any) -> Markup:
    """Render `draw(subject, **options)` at both widths. The page's CSS displays one of them."""
    return Markup("").join(
        Markup('<figure class="{}">{}</figure>').format(
            name, _render_svg(draw(subject, width=width, **options))
        )
        for name, width in _CHART_WIDTHS.items()
    )


def _render_svg(chart: charts.Chart) -> Markup:
    """Render `chart` with its text as SVG text elements, so that the page's CSS applies to it."""
    import matplotlib

    file = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        chart.savefig(file, format="svg", transparent=True, metadata=no_metadata)
    return Markup("<svg" + file.getvalue().partition("<svg")[2])
