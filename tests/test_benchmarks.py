"""The benchmarks are too slow to run in the tests, so this checks that each one can start."""

import inspect
import runpy
from pathlib import Path

import click
import pytest

DIRECTORY = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*.py")), ids=lambda path: path.name)
def test_a_benchmark_imports_and_its_functions_take_its_options(path, monkeypatch):
    monkeypatch.syspath_prepend(DIRECTORY)
    values = runpy.run_path(str(path)).values()
    for command in (value for value in values if isinstance(value, click.Command)):
        options = {option.name: None for option in command.params if option.expose_value}
        if not isinstance(command, click.Group):
            assert inspect.signature(command.callback).bind(**options)
