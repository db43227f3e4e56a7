import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_python(tmp_path):
    """A function that runs Python in a directory with `examples`, and returns its output."""
    (tmp_path / "examples").symlink_to(EXAMPLES)

    def run_command(arguments, environment=None):
        process = subprocess.run(
            [sys.executable, *arguments.split()],
            cwd=tmp_path,
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_command


@pytest.fixture
def enter_example(run_python, tmp_path):
    """A function that enters an example on `order`, and returns its share on validation deals."""

    def run_entry(name, step_count, environment=None):
        command = f"-m pyramid_cli suite run --out entry --learner examples.{name}:train_agent"
        command += f" --task order --steps {step_count} --games 20 --jobs 1 --json"
        # The examples train with on_illegal="raise", so a dropped mask stops them.
        (entry,) = json.loads(run_python(command, environment))["entries"]
        assert entry["track"] == "unaided" and entry["step_count"] > step_count - 8000
        assert list((tmp_path / "entry/runs/order-seed-0").iterdir())
        steps, share = entry["learning_curves"]["order"][-1]
        assert steps == entry["step_count"]
        return share

    return run_entry
