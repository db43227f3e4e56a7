"""The README and the manual: their Python and commands run, and their links resolve."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from pyramid_cli.main import main

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Options that set how long a command takes, and their replacements in this test.
SIZE_OPTIONS_PATTERN = r"--(games|seeds|minutes|steps)[ =]\S+"
MINIMAL_OPTIONS = {
    "odds": "--games 20",
    "evaluate": "--games 4",
    "dataset": "--games 2",
    "train": "--steps 1",
}


def read_code_blocks(page, *languages):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info in languages]


def read_commands(page):
    """Yield the arguments of each `pyramid` command, up to any redirection."""
    text = "".join(read_code_blocks(page, "sh", "bash", "console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?pyramid (.*)", text, re.MULTILINE):
        yield shlex.split(re.split(r" [|<>] ", line)[0], comments=True)


def is_self_contained(argv):
    """Whether a command needs no cluster, and none of the reader's own files, runs or modules."""
    outputs = {"--out", "--report", "--csv", "--latex", "--id"}
    inputs = [argument for previous, argument in pairwise(argv) if previous not in outputs]
    paths = filter(re.compile(r"/|[.:][A-Za-z]|^-$|\.\.\.|…|^[A-Z]+$").search, inputs)
    return "--ray" not in argv and all(map(os.path.exists, paths))


def shrink_command(argv):
    line = shlex.join(argv)
    if argv[0] in MINIMAL_OPTIONS:
        line = f"{re.sub(SIZE_OPTIONS_PATTERN, '', line)} {MINIMAL_OPTIONS[argv[0]]}"
    return shlex.split(re.sub(r"--seeds \d+:\d+", "--seeds 0:3", line))


@pytest.mark.slow
@parametrize_pages
def test_the_python_and_the_commands_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    for argv in read_commands(page):
        # With --help at its end, a command still refuses unknown options.
        arguments = shrink_command(argv) if is_self_contained(argv) else [*argv, "--help"]
        result = CliRunner().invoke(main, arguments, input="", catch_exceptions=False)
        assert result.exit_code == 0, f"pyramid {shlex.join(arguments)}\n{result.output}"
    if code := "\n".join(read_code_blocks(page, "python")):
        Path("page.py").write_text(code, "utf-8")
        process = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr


@parametrize_pages
def test_the_links_of_a_page_resolve_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_api_reference_agrees_with_the_docstrings():
    writer = runpy.run_path(str(PROJECT / "docs" / "write_api.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["format_page"](), "run make docs"
