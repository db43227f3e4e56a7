"""The options that make one variant of Pyramid, their presets and their text form."""

from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

from pyramid_env.support.errors import (
    PyramidError,
    format_value,
    validate_boolean,
    validate_choice,
    validate_integer,
)

_RANGES = {"passes": (1, 9), "draw": (1, 3), "target": (10, 13), "rows": (2, 7)}
_BOOLEANS = {"true": True, "false": False}
_MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class Rules:
    """One variant of the game. Every combination of options works everywhere.

    Attributes:
        passes: passes through the stock, 1 to 9, or None (or "unlimited") for no limit.
        stock_playable: the stock's top card is face up, and can be paired.
        clear_all: a win needs the stock and waste gone too.
        overlap: a card may pair with the only card that covers it, if that one is free.
        draw: cards turned per draw, 1 to 3.
        target: what a pair sums to, 10 to 13. It is also the top rank, which is removed alone.
        rows: the pyramid's height, 2 to 7.
    """

    passes: int | None = 3
    stock_playable: bool = False
    clear_all: bool = False
    overlap: bool = False
    draw: int = 1
    target: int = 13
    rows: int = 7

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name not in _RANGES:
                value = validate_boolean(name, value)
            elif name != "passes":
                value = validate_integer(name, value, *_RANGES[name])
            elif value is None or (isinstance(value, str) and value == "unlimited"):
                value = None
            else:
                value = validate_integer("passes, unless unlimited,", value, *_RANGES[name])
            object.__setattr__(self, name, value)

    @property
    def deck_size(self) -> int:
        return 4 * self.target

    @property
    def pyramid_size(self) -> int:
        return self.rows * (self.rows + 1) // 2

    @property
    def stock_size(self) -> int:
        return self.deck_size - self.pyramid_size

    @property
    def cards_to_clear(self) -> int:
        """How many cards a win needs."""
        return self.deck_size if self.clear_all else self.pyramid_size

    @classmethod
    def parse(cls, text: str | Rules) -> Rules:
        """Read a preset and then overrides, as in `relaxed,rows=6`. A `Rules` passes through."""
        if isinstance(text, Rules):
            return text
        if not isinstance(text, str) or len(text) > _MAX_TEXT_LENGTH:
            raise PyramidError(
                f"rules must be a Rules or short text such as 'relaxed,rows=6', "
                f"not {format_value(text)}"
            )
        return _parse_rules(text)

    def __str__(self) -> str:
        """The nearest preset, then the options that differ from it."""
        candidates = (
            [
                name,
                *(
                    _format_option(*item)
                    for item in vars(self).items()
                    if item not in vars(preset).items()
                ),
            ]
            for name, preset in PRESETS.items()
        )
        shortest = min(candidates, key=len)
        return ",".join(shortest)


PRESETS = {
    "classic": Rules(),
    "relaxed": Rules(passes=None, stock_playable=True),
    "microsoft": Rules(stock_playable=True),
    "clear-all": Rules(passes=None, stock_playable=True, clear_all=True),
    "pair10": Rules(passes=None, stock_playable=True, target=10),
    "strict": Rules(passes=1, stock_playable=True, clear_all=True),
    "tut": Rules(passes=None, draw=3, overlap=True),
}


@lru_cache(maxsize=256)
def _parse_rules(text: str) -> Rules:
    parts = [part.strip() for part in text.lower().split(",") if part.strip()] or [""]
    preset = "classic" if "=" in parts[0] else parts.pop(0).replace("_", "-")
    rules = PRESETS[validate_choice("preset", preset, PRESETS)]
    overrides: dict[str, Any] = {}
    for part in parts:
        name, equals, value = (word.strip() for word in part.partition("="))
        if not equals:
            raise PyramidError(
                f"after the preset, write each rule as name=value: {format_value(part)}"
            )
        name = validate_choice(
            "rule", name.replace("-", "_"), [field.name for field in fields(Rules)]
        )
        if name in overrides:
            raise PyramidError(f"the rule {name} is given twice: keep one")
        overrides[name] = int(value) if value.isdecimal() else _BOOLEANS.get(value, value)
    return replace(rules, **overrides)


def _format_option(name: str, value: object) -> str:
    return f"{name}={'unlimited' if value is None else str(value).lower()}"
