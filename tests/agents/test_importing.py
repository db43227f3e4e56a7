import random
import sys
from pathlib import Path

import pytest

from pyramid_agents.importing import import_object
from pyramid_env import PyramidError


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_files_of_one_name_are_different_modules_and_so_are_their_helpers():
    for version in (1, 2):
        write_file(f"v{version}/helpers.py", f"size = {version}")
        write_file(f"v{version}/parts/head.py", f"size = {10 * version}")
        imports = "import helpers, parts.head\n"
        write_file(
            f"v{version}/agent.py", imports + f"act = {version}, helpers.size, parts.head.size"
        )
    results = [import_object(f"v{version}/agent.py:act") for version in (1, 2, 1)]
    assert results == [(1, 1, 10), (2, 2, 20), (1, 1, 10)]


@pytest.mark.parametrize(
    "file, spec",
    [
        ("my-agent.py", "my-agent.py:Act.size"),
        ("agent.v2.py", "agent.v2.py:Act.size"),
        ("a b/2nd.py", "a b/2nd.py:Act.size"),
        ("random.py", "random.py:Act.size"),
        ("random.py", "random:Act.size"),
        ("mine/deep.py", "mine.deep:Act.size"),
    ],
)
def test_a_file_of_any_name_loads_and_hides_no_library(file, spec):
    imports = "import dataclasses, random\nrandom.seed\n"
    write_file(file, imports + "@dataclasses.dataclass\nclass Act:\n    size: 'int' = 3")
    assert import_object(spec) == 3
    assert sys.modules["random"] is random
    sys.modules.pop("mine", None)


def test_a_file_that_failed_loads_once_it_is_fixed():
    write_file("my-agent.py", "1 / 0")
    with pytest.raises(PyramidError, match=r"my-agent\.py:act: ZeroDivisionError"):
        import_object("my-agent.py:act")
    write_file("my-agent.py", "act = 5 + 5")
    assert import_object("my-agent.py:act") == 10


def test_an_installed_module_loads():
    assert import_object("random:Random.seed") is random.Random.seed


def test_an_edited_helper_is_imported_again_even_within_one_second_and_at_one_size():
    write_file("edited_agent.py", "from edited_parts import head\nact = head.size")
    for size in 1, 2, 3:
        write_file("edited_parts/head.py", f"size = {size}")
        assert import_object("edited_agent:act") == size


def test_an_unedited_module_is_imported_once():
    write_file("stable_agent.py", "act = object()")
    assert import_object("stable_agent:act") is import_object("stable_agent.py:act")
