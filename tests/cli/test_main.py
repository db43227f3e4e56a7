import gc
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyramid_cli import commands
from pyramid_cli.main import main


def test_each_file_of_commands_is_listed_and_what_it_loads_is_frozen_for_the_collector():
    gc.unfreeze()
    listed = CliRunner().invoke(main, ["--help"]).stdout.split("Commands:")[1].split()
    assert {file.stem for file in Path(*commands.__path__).glob("[a-z]*.py")} <= set(listed)
    assert gc.get_freeze_count() > 10_000


def test_sigterm_unwinds_a_command_as_ctrl_c_does(monkeypatch):
    odds = main.get_command(None, "odds")
    monkeypatch.setattr(odds, "callback", lambda **_: signal.raise_signal(signal.SIGTERM))
    result = CliRunner().invoke(main, ["odds"])
    assert (result.exit_code, result.stderr.strip()) == (128 + signal.SIGTERM, "Interrupted.")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("text", "games"),
    [("1e6", 10**6), ("2_500", 2500), ("1.5e3", 1500)]
    + [(odd, None) for odd in ("1.5", "1e999999999", "nan", "inf", "0", "many")],
)
def test_a_count_may_be_written_with_an_exponent(text, games, monkeypatch):
    arguments = {}
    monkeypatch.setattr(main.get_command(None, "odds"), "callback", arguments.update)
    result = CliRunner().invoke(main, ["odds", "--games", text])
    assert (result.exit_code, arguments.get("games")) == (0 if games else 2, games)
