"""Entries as one HTML page: the tasks, the scores, and a profile of each entry."""

import os
from collections.abc import Sequence

from pyramid_training.reports.report import render_chart, write_page
from pyramid_training.suite import charts, tables
from pyramid_training.suite.entry import Entry

_TASK_DESCRIPTIONS = {
    "order": "Every card is visible and the stock comes round often. "
    "Tests choosing pairs in an order that leaves no card locked.",
    "timing": "Every card is visible, with two passes through the stock. Tests planning far ahead.",
    "groups": "Every card is visible, and a draw turns three. "
    "Tests steering a stock whose groups of three shift with each removal.",
    "everything": "Every card is visible, and a win must also clear the stock and the waste.",
    "classic": "A stock card is hidden until it is drawn, and stays known afterwards. "
    "Tests betting on unseen cards.",
    "memory": "The game of classic, but the agent sees only the cards that are face up. "
    "Tests remembering the cards that went by.",
    "luck": "One pass through a hidden stock. Tests betting with no second chance; "
    "no agent can reach the bound.",
    "few-deals": "The game of classic, trained on 200 deals only. Tests generalization.",
}


def write_report(entries: Sequence[Entry], path: str | os.PathLike[str]) -> None:
    write_page(
        *(path, "suite report", "suite.html"),
        entries=entries,
        task_descriptions=_TASK_DESCRIPTIONS,
        tables=tables,
        charts=charts,
        render_chart=render_chart,
    )
