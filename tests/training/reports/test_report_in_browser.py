"""The report in Chromium, at desktop and phone widths."""

import shlex
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner

from browser import NEEDS_BROWSER, measure_smallest_font, open_page
from pyramid_cli.main import main
from pyramid_env import VALIDATION_SEEDS
from pyramid_training import evaluate
from pyramid_training.evaluation.agent_result import RunRecord

pytestmark = NEEDS_BROWSER
SWEEP_NAMES = [
    f"sweep/lr-0.00{n // 5 + 1}/width-64/entropy-0.01/clip-0.2/seed-{n % 5}" for n in range(10)
]
WIDE_NAME = "W" * 30 + "牌" * 15
# For each chart: its bounding box, then the text and bounding box of each label.
GET_BOXES_JS = """charts => charts.map(chart =>
  [chart, ...chart.querySelectorAll("text")].map(node => {
    const box = node.getBoundingClientRect();
    return [node.textContent, box.left, box.top, box.right, box.bottom] }))"""
# A legend's lines and names, in order.
GET_LEGEND_JS = """legend => [...legend.children].map(part =>
    [...part.querySelectorAll("text")].map(text => text.textContent).join("")
    || part.querySelector("path").style.cssText.match(/stroke(-dasharray)?: [^;]*/g).join())"""


@pytest.fixture(scope="module")
def result():
    agents = {
        "tips": "tips",
        "stalls": lambda _, masks: np.full(len(masks), 45),
        "masked": lambda _, masks: masks.argmin(axis=1),
        WIDE_NAME: "random",
    }
    result = evaluate(agents, "relaxed", VALIDATION_SEEDS[:30], 1, blunders=True, agent_seed=5)
    runs = []
    for index, name in enumerate(SWEEP_NAMES):
        points = [
            {"steps": 1e5 * n, "seconds": n, "share_of_bound": n / (4 + index), "win_rate": n / 20}
            for n in (1, 3)
        ]
        run = RunRecord(
            f"runs/{index}",
            {"seed": index % 5, "rate": index // 5, "validation_games": 1000},
            0,
            0,
            points,
        )
        runs.append(
            replace(result[WIDE_NAME if index % 2 else "tips"], name=name, run=run, blunders=None)
        )
    return replace(result, agents=[*result.agents, *runs])


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.save_report(path)
    with open_page(1200, 900) as page:
        page.goto(path.as_uri())
        yield page


def find_section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


@pytest.mark.parametrize("width", [390, 870])
def test_every_chart_and_figure_is_whole_and_readable(result, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert measure_smallest_font(page.locator("main")) >= 11
    charts = page.locator("svg").filter(visible=True).evaluate_all(GET_BOXES_JS)
    assert len(charts) == 6
    for (_, left, top, right, bottom), *labels in charts:
        assert left >= 0 and right <= width
        for text, *box in labels:
            assert min(np.subtract([*box[:2], right, bottom], [left, top, *box[2:]])) > -1, text
        for first, second in combinations(labels, 2):
            overlap = np.minimum(first[3:], second[3:]) - np.maximum(first[1:3], second[1:3])
            assert overlap.min() < 3, (first[0], second[0])
    assert page.get_by_role("columnheader", name="winnable games lost").is_visible()
    share = page.locator("td[data-heading='of the bound']").first
    assert share.inner_text() == f"{result['tips'].share_of_bound:.1%}"
    count_clipped_js = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    assert page.locator("td, :has(> table)").evaluate_all(count_clipped_js) == 0


def test_each_agent_has_its_whole_name_and_the_same_distinct_style_in_every_chart(result, page):
    def get_styles(legend):
        parts = legend.evaluate(GET_LEGEND_JS)
        return dict(zip(parts[1::2], parts[::2], strict=True))

    cleared = get_styles(find_section(page, "Cards cleared").locator(".wide [id^=legend]"))
    assert set(cleared) == {agent.name for agent in result}
    assert len(set(cleared.values())) == len(cleared)
    curves = get_styles(find_section(page, "Learning curves").locator(".wide [id^=legend]").last)
    assert curves == {name: cleared[name] for name in SWEEP_NAMES}


def test_the_losses_of_agents_that_stall_or_play_masked_actions_are_accounted_for(result, page):
    losses = find_section(page, "Why winnable games were lost")
    for name in ("stalls", "masked"):
        cells = losses.locator("tr").filter(has_text=name).locator("td").all_text_contents()
        assert cells[1:3] == [str(result.winnable)] * 2
    chart_text = losses.locator(".wide").text_content()
    assert "drew on to the step limit" in chart_text and "chose masked actions" in chart_text


def test_a_lost_game_has_its_cause_and_a_command_that_replays_it(page):
    games = page.locator("article").all()
    assert len(games) == 4
    for game in games:
        cause, command = game.locator("strong").inner_text(), game.locator("pre.loss").inner_text()
        replay = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False).stdout
        if cause.startswith("Move"):
            number, move, _ = cause.split(", ")
            assert f"{number} ({move}) lost the game" in replay
        else:
            assert "could still be won" in cause and "could still be won" in replay
