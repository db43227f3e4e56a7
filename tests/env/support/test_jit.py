"""Compiling and its cache. These fail if the private names that `jit.py` uses stop working."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import NumbaError

from pyramid_env.support.jit import compile_kernel

MODULE = (
    "from pyramid_env.support.jit import compile_kernel\n{}\n"
    "@compile_kernel\ndef {}(value):\n    return {}\n"
)
PROBE = "from pyramid_probe.outer import outer; print(outer(1))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "source" / "pyramid_probe"
    directory.mkdir(parents=True)
    (directory / "__init__.py").touch()
    (directory / "inner.py").write_text(MODULE.format("", "inner", "value + 1"))
    uses_inner = "from pyramid_probe.inner import inner"
    (directory / "outer.py").write_text(MODULE.format(uses_inner, "outer", "10 * inner(value)"))
    return directory


def run_python(path, code=PROBE, **variables):
    """Run `code` in a subprocess. Return its standard output, and whether it compiled."""
    environment = os.environ | {"PYTHONPATH": str(path), "NUMBA_CACHE_DIR": ""} | variables
    command = [sys.executable, "-B", "-c", code]
    process = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    return process.stdout.strip(), "compiling" in process.stderr


def test_a_callee_edited_in_another_file_or_a_damaged_cache_costs_one_compilation(package):
    assert run_python(package.parent) == ("20", True)
    (package / "inner.py").write_text(MODULE.format("", "inner", "value + 2"))
    assert run_python(package.parent) == ("30", True)
    for file in package.rglob("inner.*.nbc"):
        file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    for file in package.rglob("outer.*.nbc"):
        file.write_bytes(b"")
    assert run_python(package.parent) == ("30", True)
    loads_compiler = "; import sys; print('numba.np.arraymath' in sys.modules)"
    assert run_python(package.parent, PROBE + loads_compiler) == ("30\nFalse", False)


def test_code_runs_from_a_zip(package, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", package.parent)
    assert run_python(archive, XDG_CACHE_HOME=str(tmp_path))[0] == "20"


def test_compiled_code_counts_no_references_and_so_cannot_allocate():
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        compile_kernel(lambda: np.empty(3))()


STEPPED = """
import sys, gymnasium as gym, pyramid_env

calls = set()
sys.setprofile(lambda frame, *_: calls.add(frame.f_code.co_name))
env = gym.make("Pyramid-v0", rules="tut", auto_play=True, reward="cards")
(_, info), over = env.reset(seed=0), False
while not over:
    seen, reward, over, _, info = step = env.step(info["action_mask"].argmax())
    print(step)
print(env.game, env.game.moves)
print("apply_action" in calls)
"""


def test_without_the_compiler_the_same_game_is_played_in_python(tmp_path):
    interpreted, compiled = (
        run_python(tmp_path, STEPPED, NUMBA_DISABLE_JIT=off, PYTHONUTF8="1")[0] for off in "10"
    )
    assert (interpreted[-4:], interpreted[:-4]) == ("True", compiled.removesuffix("False"))
