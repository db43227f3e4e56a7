"""The project as users install it, in new environments outside the checkout: make test-install."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PACKAGES = ["pyramid_env", "agents/pyramid_agents", "training/pyramid_training", "pyramid_cli"]
# Root ignores file modes unless it drops the capability CAP_DAC_OVERRIDE.
AS_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run_process(*command, exit_code=0, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == exit_code, process.stdout + process.stderr
    return process


@pytest.fixture
def install_package(tmp_path):
    """A function that installs a requirement, read-only or with this checkout's Numba cache."""
    venv, home = tmp_path / "venv", tmp_path / "home"

    def run_program(program, *arguments, exit_code=0):
        environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
        command = *AS_USER, venv / "bin" / program, *arguments
        return run_process(*command, exit_code=exit_code, cwd=home, env=environment)

    def install_requirement(requirement, copy_cache=False):
        home.mkdir()
        run_process(sys.executable, "-m", "venv", venv)
        pip = venv / "bin" / "pip"
        run_process(pip, "install", "--no-compile", "-c", PROJECT / "constraints.txt", requirement)
        if copy_cache:
            (site,) = venv.glob("lib/*/site-packages")
            for package in map(PROJECT.joinpath, PACKAGES):
                for file in package.rglob("*.nbc"):
                    target = site / file.relative_to(package.parent)
                    target.parent.mkdir(exist_ok=True)
                    shutil.copy(file, target)
            return run_program
        run_process("chmod", "-R", "a-w", venv)
        write_script = "import pyramid_env; open(pyramid_env.__file__ + '.new', 'w')"
        assert "PermissionError" in run_program("python", "-c", write_script, exit_code=1).stderr
        return run_program

    yield install_requirement
    run_process("chmod", "-R", "u+w", tmp_path)


def test_the_wheel_holds_every_file_and_runs_without_torch(install_package, tmp_path):
    run_process(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, PROJECT)
    (wheel,) = tmp_path.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    for package in map(PROJECT.joinpath, PACKAGES):
        tracked = run_process("git", "ls-files", cwd=package).stdout.split()
        assert {f"{package.name}/{name}" for name in [*tracked, "py.typed"]} <= names

    run_program = install_package(wheel)
    assert (
        "No module named 'torch'" in run_program("python", "-c", "import torch", exit_code=1).stderr
    )
    arguments = "evaluate", "random", "greedy", "--seeds", "1000000:1000020", "--json"
    first, second = run_program("pyramid", *arguments), run_program("pyramid", *arguments)
    random, greedy = json.loads(first.stdout)["agents"]
    assert random["wins"] < greedy["wins"]
    assert "compiling" in first.stderr and not second.stderr
    (error_line,) = run_program("pyramid", "train", "--out", "run", exit_code=2).stderr.splitlines()
    assert 'pip install ".[train]"' in error_line


def test_an_install_from_git_trains_and_has_the_weights(install_package):
    run_program = install_package(
        f"pyramid-env[train] @ git+file://localhost{PROJECT}", copy_cache=True
    )
    run_program("pyramid", "train", "--out", "run", "--steps", "20000")
    arguments = "evaluate", "run", "ppo", "random", "--seeds", "1000000:1000200", "--json"
    trained, shipped, random = json.loads(run_program("pyramid", *arguments).stdout)["agents"]
    assert random["wins"] < trained["wins"] < shipped["wins"]
