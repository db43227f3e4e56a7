"""What `make demo` prints and creates before it installs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the advice is for Linux")


@pytest.fixture
def run_demo(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)

    def run_make(*arguments):
        command = ["make", "demo", *arguments]
        environment = {"PATH": "/usr/bin:/bin"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run_make


def test_an_old_python_gets_one_error_line_and_no_environment(run_demo, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 13, 0)")
    process = run_demo(f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}")
    line, _make_error = process.stderr.splitlines()
    assert line.startswith("This needs Python 3.14 or later, not 3.13")
    assert process.returncode and not (tmp_path / ".venv").exists()


def test_the_install_shows_progress_and_offers_torchs_cpu_build(run_demo):
    default_output = run_demo("--dry-run").stdout
    cpu_output = run_demo("--dry-run", "TORCH=cpu").stdout
    assert "pip install" in default_output and "--quiet" not in default_output
    assert "make demo TORCH=cpu" in default_output
    assert "whl/cpu" in cpu_output and "whl/cpu" not in default_output
