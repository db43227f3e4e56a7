import os
import signal
import subprocess
import sys
import time

import pytest

from pyramid_env.support.parallel import Executor

pytestmark = pytest.mark.slow

UNGUARDED_SCRIPT = """
import os, sys
from dataclasses import dataclass
from pyramid_env.support.parallel import Executor

sys.path.append("library")
print("script ran")

@dataclass
class Square:
    value: int

class CustomError(Exception):
    pass

def compute_square(number):
    import on_added_path
    print("worker output")
    os.write(1, b"native output")
    if number == 3:
        raise CustomError("three")
    return Square(number**2), os.getpid()

results = Executor(2).map_processes(compute_square, [1, 2, 3])
squares, pids = zip(next(results), next(results))
assert squares == (Square(1), Square(4)) and len({*pids, os.getpid()}) == 3
try:
    next(results)
except CustomError as error:
    print(error, "in compute_square" in str(error.__cause__))
"""

SLEEPING_SCRIPT = """
import pathlib, time
from pyramid_env.support.parallel import Executor

def sleep_and_save(name):
    try:
        pathlib.Path(f"{name}.started").touch()
        time.sleep(200)
    except KeyboardInterrupt:
        time.sleep(0.3)  # a second interrupt would abort this
        pathlib.Path(f"{name}.saved").touch()
        raise

try:
    list(Executor(2).map_processes(sleep_and_save, "abc"))
except KeyboardInterrupt:
    print(len(list(pathlib.Path().glob("*.saved"))))
"""


def test_workers_run_the_main_scripts_code_without_running_the_script_again(tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/on_added_path.py").touch()
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert result.stdout == "script ran\nthree True\n", result.stderr
    assert result.stderr.count("worker output") == result.stderr.count("native output") == 3


@pytest.mark.skipif(sys.platform == "win32", reason="uses process groups")
@pytest.mark.parametrize("stop", ["ctrl-c", "kill parent"])
def test_workers_clean_up_and_exit_when_the_parent_stops(tmp_path, stop):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SLEEPING_SCRIPT]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **options) as parent:
        while len(list(tmp_path.glob("*.started"))) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        os.killpg(parent.pid, signal.SIGINT) if stop == "ctrl-c" else parent.kill()
        output = parent.communicate(timeout=25)  # the workers hold these pipes until they exit
    assert sorted(os.listdir(tmp_path)) == ["a.saved", "a.started", "b.saved", "b.started"]
    assert output == ("2\n", "") or stop != "ctrl-c"


def test_a_crashed_worker_is_reported_with_its_item():
    with pytest.raises(ChildProcessError, match="process for 7 was killed or crashed"):
        list(Executor(2).map_processes(os._exit, [7, 8]))


@pytest.mark.parametrize("jobs, cores_each, items", [(1, 1, "ab"), (3, 2, "ab"), (4, 1, "a")])
def test_a_single_worker_runs_inline(jobs, cores_each, items, capsys):
    results = Executor(jobs).map_processes(lambda x: print(x) or os.getpid(), items, cores_each)
    assert set(results) == {os.getpid()}
    assert capsys.readouterr().out == ""


def test_an_unordered_map_yields_a_result_before_an_earlier_call_ends(tmp_path):
    def wait_for_path(path):
        while not path.exists():
            time.sleep(0.02)
        return path

    paths = [tmp_path / "later", tmp_path]
    results = Executor(2).map_processes(wait_for_path, paths, ordered=False)
    assert next(results) == tmp_path
    paths[0].touch()
    assert list(results) == paths[:1]
