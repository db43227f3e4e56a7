import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from pyramid_agents import make_agent, play_game
from pyramid_cli.main import main
from pyramid_env import Deal, Game
from pyramid_env.solver import solve

SEED = 1_000_006


def run_cli(*arguments, stdin=""):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin)


def test_a_piped_winning_line_wins():
    moves = solve(SEED).moves
    result = run_cli("play", Deal.from_seed(SEED), stdin="\n".join(map(str, moves)))
    assert result.exit_code == 0
    assert f"You won, in {len(moves)} moves." in result.stdout
    assert "\x1b" not in result.stdout


def test_a_script_as_an_editor_saves_it_plays_the_same():
    clean = run_cli("play", "--seed", SEED, stdin="draw\njs 2s\n").stdout
    assert "last move: 2♠ + J♠" in clean
    assert run_cli("play", "--seed", SEED, stdin="\ufeffdraw \r\n\r\njs 2s").stdout == clean


def test_quitting_a_lost_game_names_the_move_that_lost_it():
    moves = play_game(make_agent("greedy"), SEED).moves[:16]
    result = run_cli("play", "--seed", SEED, stdin="\n".join([*map(str, moves), "quit", "restart"]))
    assert result.stdout.splitlines()[-1].startswith(
        "This game can no longer be won. Move 14 (5♠ + 8♥) lost the game"
    )


def test_invalid_input_is_echoed_as_text_and_play_continues():
    result = run_cli("play", "--seed", SEED, stdin=b"[bold]:smile:\n\xff\nhelp\ndraw\n")
    assert result.exit_code == 0
    assert "'[bold]:smile:' is not a move" in result.stdout
    assert "take back a move" in result.stdout
    assert "last move: draw" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["play", "Ah", "--seed", 1], "not both"),
        (["play", "--seed", -1], "seed"),
        (["play", "--seed", 1_000_000, "--winnable"], "5♠ needs an 8"),
        (["play", "--seed", 1], "one move a line"),
        (["replay", "--seed", SEED, "--moves", "draw, 8h 6c"], "--moves: at move 2, 8♥ and 6♣"),
        (["replay", "nobody", "--seed", 1], "nobody"),
        (["replay", "tips", "--seed", 1, "--out", "game.mp4"], ".gif"),
        (["replay", "tips", "--seed", 1, "--out", "missing/game.gif"], "no directory"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    result = run_cli(*arguments, stdin="x" * 5000)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "status"), [("Ctrl-D", 0), ("Ctrl-C", 130)])
def test_at_a_terminal_enter_draws_and_control_keys_end_cleanly(ending, status):
    master_fd, terminal_fd = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "pyramid_cli", "play", "--seed", str(SEED)]
    with subprocess.Popen(
        command, stdin=terminal_fd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        os.write(master_fd, b"\n")
        assert any("last move: draw" in line for line in process.stdout)
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            os.write(master_fd, b"\x04")
        assert "Traceback" not in process.communicate(timeout=60)[1]
    os.close(master_fd)
    os.close(terminal_fd)
    assert process.returncode == status


def test_replay_prints_the_game_and_the_move_that_lost_it():
    lines = run_cli("replay", "greedy", "--seed", SEED).stdout.splitlines()
    assert lines[0] == "greedy, in the memory view."
    assert "   1. 2♠ + J♠" in lines and "  14. 5♠ + 8♥   <- loses the game" in lines
    assert lines[-1] == "Move 14 (5♠ + 8♥) lost the game: 5♠ + 8♦ or draw would have won."


def test_replay_writes_the_solvers_game_as_a_gif(tmp_path):
    rules, out = "tut,rows=4", tmp_path / "game.gif"
    assert (
        run_cli("replay", "solver", "--seed", SEED, "--rules", rules, "--out", out).exit_code == 0
    )
    with Image.open(out) as gif:
        assert gif.n_frames == len(solve(SEED, rules, "shortest").moves) + 1


def test_play_takes_a_position_from_a_file_and_a_pysol_number(tmp_path):
    game = Game(SEED)
    game.draw()
    (tmp_path / "game.txt").write_text(game.as_text(hide_unseen=True), encoding="utf-8")
    output = run_cli("play", tmp_path / "game.txt").stdout
    assert "unseen cards shuffled" in output and f"waste [{game.waste[0].name}] (1)" in output
    assert "J♦" in run_cli("play", "pysol:1").stdout.splitlines()[1]


def test_replay_wins_with_a_line_pasted_from_a_report_or_from_solve():
    solution = solve(SEED)
    report_line = re.search("<p>(.*)</p>", solution._repr_html_())[1]
    for moves in report_line, str(solution).partition("\n")[2]:
        result = run_cli("replay", "--seed", SEED, "--moves", moves)
        assert result.stdout.splitlines()[-1] == f"Won in {len(solution.moves)} moves."


def test_a_hint_in_the_terminal_agrees_with_advise():
    path = Path(__file__).parents[1] / "data" / "faults" / "certain_win.txt"
    assert re.search("^draw +100%", run_cli("advise", path).stdout, re.MULTILINE)
    assert "Hint: draw. Chance of winning: 100%." in run_cli("play", path, stdin="hint").stdout
