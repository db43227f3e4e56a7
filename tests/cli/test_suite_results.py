"""`pyramid suite score` and `compare`, on entries that version 0.2.0 stored."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from browser import NEEDS_BROWSER, measure_smallest_font, open_page
from pyramid_cli.main import main
from pyramid_training.suite import Entry, charts, run_suite, tables

FORMAT_1 = Path(__file__).parents[1] / "data" / "entries-format-1"
CARDS, TEACHER, GREEDY = (FORMAT_1 / name for name in ("cards", "cards-teacher", "greedy"))


def invoke_suite(*arguments):
    return CliRunner().invoke(main, ["suite", *map(str, arguments)], catch_exceptions=False)


def get_json(*arguments):
    return json.loads(invoke_suite(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def cards():
    return Entry.open(CARDS)


def test_the_json_has_scores_in_rliable_s_layout(cards):
    (entry,) = get_json("score", CARDS)["entries"]
    matrix = np.transpose(list(entry["scores"].values()))
    assert matrix.shape == (3, 8) and matrix.mean() == pytest.approx(entry["score"])
    assert entry["iqm"] == pytest.approx(stats.trim_mean(matrix, 0.25, axis=None))
    assert entry["interval"] == pytest.approx(cards.interval)
    assert entry["interval_covers"] == ["seeds", "deals"]


def test_a_deterministic_agent_has_the_same_interval_under_one_seed_and_three(tmp_path):
    one, three = (
        run_suite(
            tmp_path / str(n), agent="greedy", tasks=["order"], seeds=range(n), games=20, jobs=1
        )
        for n in (1, 3)
    )
    assert three.interval == pytest.approx(one.interval) and np.ptp(three.interval) > 0.3


@pytest.mark.parametrize("tasks", [["luck"], ["groups", "luck"]])
def test_a_task_with_no_winnable_deal_is_not_scored(tasks, tmp_path):
    entry = run_suite(tmp_path / "entry", agent="tips", tasks=tasks, games=2, jobs=1)
    assert entry.results["luck"][0].winnable == 0
    assert list(entry.tasks) == tasks[:-1] and entry.score == entry.tasks.get("groups")
    outputs = [f"--{kind}={tmp_path / kind}" for kind in ("csv", "latex", "report")]
    assert "score excludes luck" in invoke_suite("score", tmp_path / "entry", *outputs).stdout
    assert "score excludes luck" in (tmp_path / "report").read_text(encoding="utf-8")


def test_compare_gives_the_difference_of_the_scores(cards):
    comparison, teacher = get_json("compare", TEACHER, CARDS), Entry.open(TEACHER)
    assert comparison["difference"] == pytest.approx(teacher.score - cards.score)
    assert 0 < comparison["interval"][0] < comparison["difference"] < comparison["interval"][1]
    assert 0.5 < comparison["probability_of_improvement"] < 1
    for task, part in comparison["tasks"].items():
        assert part["difference"] == pytest.approx(teacher.tasks[task] - cards.tasks[task])
        assert part["interval"][0] < part["difference"] < part["interval"][1]
    assert "greedy has one seed" in " ".join(invoke_suite("compare", CARDS, GREEDY).stdout.split())


def test_entries_are_ranked_only_beside_those_on_the_same_tasks(cards):
    others = [Entry.open(FORMAT_1 / name) for name in ("cards-notes", "greedy", "tips")]
    groups = tables.group_entries([*others, cards])
    names = [[entry.name for entry in group] for group in groups.values()]
    assert names == [["cards", "greedy"], ["tips"], ["cards-notes"]]
    assert list(groups)[-1] == "memory"


def test_a_task_under_other_rules_is_not_ranked_beside_today_s(tmp_path):
    current = run_suite(tmp_path / "new", agent="greedy", tasks=["order"], games=10, jobs=1)
    (result,) = current.results["order"].values()
    results = {"order": {0: replace(result, rules=replace(result.rules, passes=None))}}
    groups = tables.group_entries([replace(current, results=results), current])
    assert list(groups) == ["order", "order (relaxed)"]


def test_directories_of_one_name_get_different_labels(tmp_path):
    directories = [shutil.copytree(GREEDY, tmp_path / parent / "entry") for parent in "ab"]
    names = [entry["name"] for entry in get_json("score", *directories)["entries"]]
    assert names == ["a/entry", "b/entry"]
    legend = charts.task_chart(map(Entry.open, directories)).legends[0]
    assert len({text.get_text() for text in legend.get_texts()}) == 3


def test_lost_games_are_counted_per_seed(cards):
    losses = np.mean([6648 - agent.wins for agent in cards.agents("classic")])
    texts = [text.get_text() for text in charts.loss_chart(cards).axes[0].texts]
    assert f"{losses:,.1f} of 6,648, mean of 3 seeds".replace(".0 ", " ") in texts


def test_the_sample_efficiency_curve_ends_at_the_mean_validation_share(cards):
    (axes,) = charts.plot_sample_efficiency([cards, Entry.open(GREEDY)]).axes
    expected = np.mean([run[-1][1] for runs in cards.curves.values() for run in runs.values()])
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(expected, abs=0.001)
    assert len(axes.collections) == 1


def test_the_performance_profile_s_area_is_the_score(cards):
    x, y = charts.plot_performance_profiles([cards]).axes[0].lines[0].get_data()
    assert np.diff(x) @ y[:-1] == pytest.approx(cards.score)


def test_the_csv_has_exact_scores_and_no_formula(cards, tmp_path):
    directory, path = shutil.copytree(CARDS, tmp_path / "=1+1"), tmp_path / "scores.csv"
    invoke_suite("score", directory, FORMAT_1 / "recurrent", "--csv", path)
    first, second = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    assert (first["entry"], first["interval_covers"]) == ("'=1+1", "seeds and deals")
    assert (float(first["score"]), float(first["luck"])) == (cards.score, cards.tasks["luck"])
    assert (second["task_count"], second["luck"]) == ("1", "")


@pytest.fixture
def latex_path(tmp_path):
    directory = shutil.copytree(GREEDY, tmp_path / "[a_b] & 5% #1 $x^2$ {~}--'`")
    invoke_suite("score", directory, CARDS, "--latex", tmp_path / "scores.tex")
    return tmp_path / "scores.tex"


def test_a_name_stays_text_in_latex(latex_path):
    escaped = r"{[}a\_b{]} \& 5\% \#1 \$x\textasciicircum{}2\$ \{\textasciitilde{}\}-{}-"
    assert f"\n{escaped}" in latex_path.read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("latex"), reason="latex is not on PATH")
def test_the_latex_compiles_without_packages(latex_path):
    document = r"\documentclass{article}\begin{document}\input{scores}\end{document}"
    command = ["latex", "-halt-on-error", "-interaction=batchmode", document]
    assert subprocess.run(command, cwd=latex_path.parent, capture_output=True).returncode == 0


@pytest.mark.parametrize("option", ["--csv", "--latex"])
def test_an_export_replaces_only_an_earlier_export(option, tmp_path):
    path = tmp_path / "output"
    assert [invoke_suite("score", GREEDY, option, path).exit_code for _ in range(2)] == [0, 0]
    path.write_text("% my paper")
    assert "cannot replace" in invoke_suite("score", GREEDY, option, path).stderr
    assert path.read_text() == "% my paper"


class TestInBrowser:
    pytestmark = NEEDS_BROWSER

    def test_the_report_shows_its_tasks_and_table_titles_on_a_phone(self, tmp_path):
        invoke_suite("score", CARDS, FORMAT_1 / "recurrent", "--report", tmp_path / "suite.html")
        with open_page(390, 800) as page:
            page.goto((tmp_path / "suite.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == 390
            assert measure_smallest_font(page.locator("main")) >= 11
            titles = page.locator("caption").filter(visible=True).all_inner_texts()
            assert len(titles) == page.locator("table").count() and "Scores on memory" in titles
            assert re.search(r"luck rules .*\nOne pass", page.locator("dl").inner_text())
