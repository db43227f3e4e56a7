"""A flag for each training setting, for the commands that train."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from pyramid_training.learning.settings import NETWORK_DEFAULTS, Settings


def add_setting_options(*excluded: str) -> Callable[[Any], Any]:
    """A decorator that adds the flags. The value of one that the user omits is None."""

    def add_options(command: Any) -> Any:
        for setting in reversed([each for each in fields(Settings) if each.name not in excluded]):
            name, kind = setting.name, setting.metadata["kind"]
            flag, help = name.replace("_", "-"), setting.metadata["help"]
            if default := setting.default or _format_network_defaults(name):
                help += f"  [default: {default}]"
            flags = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
            options = {"default": None, "help": help} | _get_parsing_options(name, kind)
            command = click.option(flags, **options)(command)
        return command

    return add_options


def parse_number(text: str) -> float:
    """1000000, 1_000_000 or 1e6. `Settings` validates that an integer setting is integral."""
    return int(text) if text.replace("_", "").isdecimal() else float(text)


def _format_network_defaults(name: str) -> str:
    values = {network: str(each.get(name, "")) for network, each in NETWORK_DEFAULTS.items()}
    if len(distinct := set(values.values())) == 1:
        return distinct.pop()
    return ", ".join(f"{value} for {network}" for network, value in values.items())


def _get_parsing_options(name: str, kind: Any) -> dict[str, Any]:
    if name == "rules_mixture":
        return {"multiple": True, "callback": lambda context, option, values: values or None}
    if isinstance(kind, tuple):
        return {"type": click.Choice(kind, case_sensitive=False)}
    return {"type": parse_number, "metavar": "N"} if kind in (int, float) else {}
