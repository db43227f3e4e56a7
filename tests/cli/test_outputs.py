"""An output replaces only an earlier output of its own kind, from a command or from Python."""

import io
import lzma
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from pyramid_agents.review import Review
from pyramid_cli.main import main
from pyramid_env import PyramidError
from pyramid_env.support.outputs import check_output, write_output
from pyramid_training import evaluate

ROOT = Path(__file__).parents[2]
EVALUATE = ["evaluate", "greedy", "--seeds", "1000000:1000003", "--bets", "0"]
SCORE = ["suite", "score", str(ROOT / "tests/data/entries-format-1/greedy")]
COMMANDS = {
    "results.xz": [*EVALUATE, "--save"],
    "deals.csv": [*EVALUATE, "--csv"],
    "report.html": [*EVALUATE, "--report"],
    "suite.html": [*SCORE, "--report"],
    "suite.csv": [*SCORE, "--csv"],
    "suite.tex": [*SCORE, "--latex"],
    "game.gif": ["replay", "--moves", "draw", "--seed", "1000000", "--out"],
}


def run_command(name, path):
    return CliRunner().invoke(main, [*COMMANDS[name], str(path)], catch_exceptions=False)


def encode_gif():
    file, frames = io.BytesIO(), [Image.effect_noise((640, 512), sigma) for sigma in (50, 90)]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], loop=0, duration=100)
    return file.getvalue()


USER_FILES = [
    b"notes",
    b'"agent","seed","my score"\r\n',
    b"<!doctype html><title>Pyramid Solitaire: my blog</title>",
    b"\\begin{tabular}{lr}\n",
    lzma.compress(b"a backup"),
    lzma.compress(b'{"format":1,"rows":[]}'),
    lzma.compress(b'"agent","seed","winnable","won","cleared",'),
    b"\xfd7zXZ\0 damaged",
    encode_gif(),
]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    for name in COMMANDS:
        assert run_command(name, directory / name).exit_code == 0
    return {name: (directory / name).read_bytes() for name in COMMANDS}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_output_and_no_other_file(tmp_path, outputs, name):
    path = tmp_path / name
    for content in [*USER_FILES, *(outputs[other] for other in outputs if other != name)]:
        path.write_bytes(content)
        result = run_command(name, path)
        assert result.exit_code == 2 and f"cannot replace {path}" in result.stderr
        assert path.read_bytes() == content
    path.write_bytes(outputs[name])
    assert run_command(name, path).exit_code == 0


@pytest.mark.parametrize("method", ["save", "save_csv", "save_report", "save_gif"])
def test_a_python_method_keeps_a_file_that_it_did_not_write(tmp_path, method):
    source = Review("greedy", 1_000_000) if "gif" in method else evaluate("greedy", seeds=[10**6])
    (path := tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(PyramidError, match="cannot replace"):
        getattr(source, method)(path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize(
    "source", ["tests/data/entries-format-1/greedy", "tests/data/run-format-1"]
)
def test_no_file_inside_a_run_or_an_entry_is_replaced(tmp_path, outputs, source):
    directory = shutil.copytree(ROOT / source, tmp_path / "copy")
    (path := directory / "classic-seed-0.eval").write_bytes(outputs["results.xz"])
    (empty_path := directory / ".lock").touch()
    for target in (path, empty_path):
        result = run_command("results.xz", target)
        assert result.exit_code == 2 and "it is inside the" in result.stderr
    assert path.read_bytes() == outputs["results.xz"]


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("tests/data/results-format-1.xz", "results file"),
        ("docs/images/ppo.gif", "replay GIF"),
        ("tests/data/entries-format-1/cards/classic-seed-0.eval", "results file"),
    ],
)
def test_outputs_of_earlier_releases_are_recognised(tmp_path, path, kind):
    copy = shutil.copy(ROOT / path, tmp_path / "copy")
    assert check_output(copy, kind) == copy.resolve()


def test_an_empty_file_is_replaced_even_beside_an_unrelated_run_json(tmp_path):
    (tmp_path / "run.json").write_text('{"command": "make"}')
    (path := tmp_path / "from-mktemp").touch()
    assert run_command("deals.csv", path).exit_code == 0
    assert path.read_text().count("greedy") == 3


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    path = tmp_path / "deals.csv"
    with pytest.raises(PyramidError), write_output(path, "evaluation CSV") as temporary_path:
        temporary_path.write_text("ours")
        path.write_text("precious")
    assert path.read_text() == "precious"
