import html
import re
import shlex
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from pyramid_cli.main import main
from pyramid_env import VALIDATION_SEEDS, PyramidError
from pyramid_training import charts, evaluate
from pyramid_training.evaluation.agent_result import RunRecord
from pyramid_training.reports.chart_layout import format_percent_tick
from pyramid_training.reports.lost_games import select_lost_games

SEEDS = VALIDATION_SEEDS[:100]
HOSTILE_NAME = '_<script>"$\\x$"&{{7*7}}牌'


class Page(HTMLParser):
    def __init__(self, evaluation, directory):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        evaluation.save_report(directory / "report.html")
        self.source = (directory / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def result():
    return evaluate({HOSTILE_NAME: "greedy", "tips": "tips"}, seeds=SEEDS, jobs=1, blunders=True)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    return Page(result, tmp_path_factory.mktemp("report"))


def test_the_report_is_one_small_file_that_needs_no_network(page):
    assert len(page.source) < 1_000_000
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert not re.search(r"url\((?!#)|@import", page.source)


def test_the_report_has_the_figures_the_charts_and_lost_games_beside_their_wins(result, page):
    assert f"{result['tips'].win_rate:.1%}" in page.texts
    assert (page.tags.count("svg"), page.tags.count("img")) == (8, 8)
    assert f"on seed {next(iter(result['tips'].blunders.examples))}," in page.source


@pytest.mark.parametrize("rules", ["classic", "tut", "clear-all,target=10"])
def test_the_command_of_each_winning_line_wins(rules, tmp_path):
    evaluation = evaluate(["greedy", "random"], rules, SEEDS[:30], jobs=1, blunders=True, bets=0)
    commands = re.findall('<pre class="win">(.*)</pre>', Page(evaluation, tmp_path).source)
    assert len(commands) == 4
    for command in commands:
        replay = CliRunner().invoke(main, shlex.split(html.unescape(command))[1:])
        assert replay.stdout.splitlines()[-1].startswith("Won")


@pytest.mark.parametrize("agent_count", [1, 4, 6])
def test_every_agent_gets_a_lost_game_and_no_game_repeats(agent_count):
    agents = ["greedy", "greedy", "greedy", "greedy", "random", "tips"][:agent_count]
    evaluation = evaluate(agents, seeds=SEEDS[:40], jobs=1, blunders=True, bets=0)
    games = select_lost_games(evaluation)
    assert {game.agent for game in games} == {agent.name for agent in evaluation}
    assert len({tuple(game.loss_commands) for game in games}) == max(4, agent_count)
    assert len({game.seed for game in games}) >= 4


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("width", [3.6, 8])
@pytest.mark.parametrize("first_share", [0.1, 0.81, 0.975, 0.9991])
def test_every_tick_label_states_its_exact_value(result, first_share, width):
    points = [
        {"steps": steps, "seconds": steps / 1e5, "win_rate": share / 2, "share_of_bound": share}
        for steps, share in [(250_000, first_share), (1_750_000, 0.9999)]
    ]
    run = RunRecord("run", {"validation_games": 1000}, 0, 0, points)
    figures = [charts.learning_curve_chart(run, x, width=width) for x in ("steps", "seconds")]
    for draw in (charts.win_rate_chart, charts.difference_chart, charts.cleared_chart):
        figures.append(draw(result, width=width))
    exponents = str.maketrans({"%": "e-2", "k": "e3", "M": "e6", "\N{MINUS SIGN}": "-"})
    for axis in (axis for f in figures for axis in (f.axes[0].xaxis, f.axes[0].yaxis)):
        values = [float(label.get_text().translate(exponents)) for label in axis.get_ticklabels()]
        assert values == pytest.approx(axis.get_ticklocs())
    assert format_percent_tick(0.825) == "82.5%"


def test_a_name_stays_text_in_the_report_s_tables_and_charts(page):
    assert "script" not in page.tags
    assert page.texts.count(HOSTILE_NAME) >= 6  # tables, charts and legends


@pytest.mark.parametrize(
    "agent, rules, blunders, expected_text",
    [
        ("greedy", "classic", False, "blunders=True"),
        ("planner", "relaxed", True, "No winnable game was lost"),
        ("greedy", "classic,clear_all=true,rows=2", True, "0.0%"),
    ],
)
def test_a_report_with_no_blunders_to_show_says_why(
    agent, rules, blunders, expected_text, tmp_path
):
    page = Page(evaluate(agent, rules, SEEDS[:5], blunders=blunders), tmp_path)
    assert expected_text in page.source and "img" not in page.tags


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_win_rate_chart_draws_the_rates_and_the_bound_and_shows_in_a_notebook(result):
    chart = charts.win_rate_chart(result)
    bound, rates = (
        result.winnable / result.games,
        [agent.win_rate for agent in result.get_ranked_agents()],
    )
    assert [bar.get_width() for bar in chart.axes[0].patches] == [bound, rates[0], bound, rates[1]]
    assert chart._repr_png_()[0].startswith(b"\x89PNG")


def test_a_chart_of_what_was_not_measured_says_how_to_measure_it():
    evaluation = evaluate("greedy", seeds=SEEDS[:5])
    with pytest.raises(PyramidError, match="blunders=True"):
        charts.blunder_chart(evaluation)
    with pytest.raises(PyramidError, match="two agents"):
        charts.difference_chart(evaluation)
