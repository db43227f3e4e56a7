"""The command as a real process: pipes, signals, a full disk and a memory limit."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from pyramid_env import Deal
from pyramid_env.solver import odds, solve

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")

PYRAMID = [sys.executable, "-m", "pyramid_cli"]
UNBOUNDED_SEEDS = ["--seeds", f"1000000:{2**62}", "--jobs", "2"]
DEAL = str(Deal.from_seed(1_000_001))


@pytest.fixture(scope="module", autouse=True)
def warm_cache():
    for seed in range(1_000_000, 1_000_005):
        solve(seed).moves  # noqa: B018
    odds(seeds=range(1_000_000, 1_000_020))


@contextmanager
def start_process(*command, **options):
    streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | options
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def read_error_lines(process):
    return [line.strip() for line in process.stderr if line.strip() and "compiling" not in line]


def test_a_closed_pipe_ends_the_run_quietly():
    with start_process(*PYRAMID, "solve", "--json", *UNBOUNDED_SEEDS) as process:
        assert json.loads(process.stdout.readline())["seed"] == 1_000_000
        process.stdout.close()
        process.wait(60)
        assert read_error_lines(process) == []


def test_ctrl_c_stops_slow_searches_and_leaves_complete_lines():
    slow_options = [
        "--rules",
        "draw=2,passes=9,clear_all=true,stock_playable=true",
        "--goal",
        "shortest",
    ]
    with start_process(*PYRAMID, "solve", "--json", *UNBOUNDED_SEEDS, *slow_options) as process:
        lines = [process.stdout.readline()]
        process.send_signal(signal.SIGINT)
        lines += process.stdout
        assert process.wait(60) == 130
        assert read_error_lines(process) == ["Interrupted."]
    assert [json.loads(line)["seed"] - 1_000_000 for line in lines] == list(range(len(lines)))


def test_ctrl_c_during_the_first_compilation_ends_cleanly(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with start_process(*PYRAMID, "odds", *UNBOUNDED_SEEDS, env=env) as process:
        assert "compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert read_error_lines(process) == ["Interrupted."]


def test_a_piped_deal_is_answered_while_the_pipe_is_open_and_ctrl_c_ends_the_wait():
    with start_process(*PYRAMID, "solve", "-", "--json", "--jobs", "2") as process:
        print(DEAL, file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["deal"] == DEAL
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert read_error_lines(process) == ["Interrupted."]


@pytest.mark.parametrize("args", [["solve", *UNBOUNDED_SEEDS], ["odds", "--games", "3"]], ids=str)
def test_a_full_disk_is_one_line_and_a_failure(args, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with (
        open("/dev/full", "w") as full_device,
        start_process(*PYRAMID, *args, stdout=full_device) as process,
    ):
        assert process.wait(60) == 1
        assert read_error_lines(process) == [
            "Error: cannot write standard output: No space left on device"
        ]


def test_an_endless_line_is_refused_under_a_memory_limit():
    command = ["sh", "-c", 'ulimit -d 1000000; exec "$@"', "sh", *PYRAMID]
    with start_process(*command, "solve", "/dev/zero", "--jobs", "1") as process:
        assert process.wait(60) == 2
        assert "line 1 is over 10,000 characters" in read_error_lines(process)[0]


def test_an_evaluation_too_large_for_memory_names_the_options_to_lower():
    command = ["sh", "-c", 'ulimit -d 700000; exec "$@"', "sh", *PYRAMID, "evaluate", "greedy"]
    with start_process(*command, "--seeds", "1000000:101000000", "--jobs", "1") as process:
        assert process.wait(60) == 1
        (line,) = read_error_lines(process)
    assert line.startswith("Error: out of memory") and "--games, --seeds" in line


def test_suits_print_whatever_the_locale_and_solving_loads_no_heavy_library():
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run([*PYRAMID, "solve", DEAL], env=env, capture_output=True, check=True)
    assert any(suit in result.stdout.decode() for suit in "♣♦♥♠")
    modules = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "numba" in modules
    assert not modules & {"torch", "ray", "rich", "PIL", "jinja2", "matplotlib"}


SMALL_MODULE = """
from pyramid_env.support.jit import compile_kernel

@compile_kernel
def double(value):
    return value + value
"""


def test_two_processes_compiling_at_once_leave_a_cache_that_works(tmp_path):
    (tmp_path / "small.py").write_text(SMALL_MODULE)
    script = "from small import double; print(flush=True); input(); print({})"

    def start_python(call):
        return start_process(sys.executable, "-c", script.format(call), cwd=tmp_path)

    with start_python("double(2)") as first, start_python("double(0.25)") as second:
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            print(file=process.stdin, flush=True)
        assert (first.stdout.read(), second.stdout.read()) == ("4\n", "0.5\n")
    with start_python("double(0.25), double(2)") as third:
        assert third.communicate("\n") == ("\n0.5 4\n", "")  # no compilation notice
