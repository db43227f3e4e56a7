import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyramid_cli.main import main
from pyramid_training import evaluate

SEEDS = range(1_000_000, 1_000_030)
RANGE = ["--seeds", f"{SEEDS.start}:{SEEDS.stop}"]


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_evaluate(*args):
    return CliRunner().invoke(main, ["evaluate", *args], catch_exceptions=False)


def test_the_table_and_the_json_give_what_the_library_gives():
    expected = evaluate(["greedy", "planner"], "microsoft", SEEDS, agent_seed=3, effort=1)
    args = ["greedy", "planner", "--rules", "microsoft", "--agent-seed", "3", "--effort", "1"]
    actual = json.loads(run_evaluate(*args, *RANGE, "--json").stdout)
    assert (actual["rules"], actual["games"], actual["winnable"]) == (
        "microsoft",
        30,
        expected.winnable,
    )
    assert [a["mean_cleared"] for a in actual["agents"]] == [a.mean_cleared for a in expected]
    table = run_evaluate(*args, *RANGE).stdout
    assert f"{expected['planner'].share_of_bound:.1%}" in table and "planner over greedy" in table


def test_an_agent_in_the_current_directory_may_print_without_corrupting_the_json():
    Path("mine.py").write_text(
        "import sys\nprint('loading')\n"
        "def agent(observations, masks):\n"
        "    assert not {'torch', 'matplotlib'} & set(sys.modules)\n"
        "    print('thinking')\n"
        "    return masks.argmax(axis=1)\n"
    )
    command = [sys.executable, "-P", "-m", "pyramid_cli", "evaluate", "mine:agent", "greedy"]
    run = subprocess.run([*command, *RANGE, "--json"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    mine, greedy = json.loads(run.stdout)["agents"]
    assert (mine["name"], mine["wins"]) == ("mine:agent", greedy["wins"])


def test_the_report_and_the_csv_are_written_with_blunders():
    assert run_evaluate("greedy", *RANGE, "--report", "r.html", "--csv", "d.csv").exit_code == 0
    assert "winnable games lost" in Path("r.html").read_text(encoding="utf-8")
    header, *rows = Path("d.csv").read_text().splitlines()
    assert "blunder_kind" in header and len(rows) == 30


@pytest.mark.parametrize(
    "args, cause",
    [
        (["greedy", "nobody"], "no agent, run or model 'nobody'"),
        (["planner", "--effort", "0"], "effort"),
        (["greedy", "--report", "missing/r.html"], "no directory"),
        (["greedy", "--csv", "."], "a directory"),
        (["greedy", "--report", "same", "--csv", "same"], "file of its own"),
        (["greedy", "--seeds", "0:5"], "not both"),
    ],
)
def test_bad_input_is_refused_before_any_work(args, cause):
    result = run_evaluate(*args, "--games", "5000000")
    assert result.exit_code == 2 and cause in result.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("option", ["--csv", "--report", "--save"])
@pytest.mark.parametrize(
    "agent, file",
    [
        ("mine.py:act", "mine.py"),
        ("mine:act", "helpers.py"),
        ("mine:act", "weights.npy"),
        ("model", "model.zip"),
        ("model.csv", "model.csv"),
        ("run", "run/run.json"),
        ("run", "run/metrics.csv"),
        ("greedy", "run/best.safetensors"),
    ],
)
def test_an_output_never_replaces_what_an_agent_is_made_of(option, agent, file):
    Path("run").mkdir()
    for name in (file, "run/run.json"):
        Path(name).write_text("precious")
    result = run_evaluate(agent, *RANGE, option, file)
    assert result.exit_code == 2 and option in result.stderr
    assert Path(file).read_text() == "precious"


def test_saved_results_are_compared_as_if_played_together():
    for name in ("greedy", "tips", "tips"):  # saving twice replaces the first file
        assert run_evaluate(name, *RANGE, "--bets", "1", "--save", f"{name}.json").exit_code == 0
    together = json.loads(run_evaluate("greedy", "tips", *RANGE, "--json").stdout)
    compare = ["compare", "greedy.json", "tips.json"]
    actual = CliRunner().invoke(
        main, [*compare, "--json", "--csv", "d.csv"], catch_exceptions=False
    )
    assert json.loads(actual.stdout)["comparisons"] == together["comparisons"]
    assert len(Path("d.csv").read_text().splitlines()) == 61
    assert "file of its own" in CliRunner().invoke(main, [*compare, "--save", "tips.json"]).stderr


def test_an_agent_s_oserror_is_not_passed_off_as_the_command_s():
    Path("clumsy.py").write_text("def act(observations, masks):\n    open('weights.npy')")
    with pytest.raises(RuntimeError, match=r"the agent clumsy\.py:act failed") as caught:
        run_evaluate("clumsy.py:act", *RANGE)
    assert isinstance(caught.value.__cause__, FileNotFoundError)


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="no /dev/stdout")
def test_a_csv_sent_to_standard_output_is_added_to_a_log():
    Path("log.out").write_text("earlier\n")
    command = [sys.executable, "-m", "pyramid_cli", "evaluate", "greedy", *RANGE]
    with open("log.out", "a") as log:
        subprocess.run([*command, "--csv", "/dev/stdout"], stdout=log, check=True)
    text = Path("log.out").read_text(encoding="utf-8")
    assert text.startswith("earlier\nclassic:") and text.count('"greedy",') == 30


def test_an_agent_that_cannot_work_in_a_view_is_refused_by_name():
    result = run_evaluate("greedy", "tips", *RANGE, "--view", "table")
    assert result.exit_code == 2 and "tips can't play in the table view" in result.stderr
