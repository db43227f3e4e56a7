"""The lines of one deal or position: where it ends, and which pile each card is in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from pyramid_env.cards import UNSEEN, Card
from pyramid_env.deals.numbered import create_pysol_deck, create_seeded_deck
from pyramid_env.deals.position import (
    ParsedGame,
    Piles,
    assign_suits,
    build_position,
    validate_deck,
)
from pyramid_env.deals.tokenizer import GAP, Token, join_kinds
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value

_ORDER = "write the pyramid from the apex down, with -- for each gap, then the stock"
_LABELS = "label the piles Pyramid:, Waste:, Stock: and Removed:, and the pass as Pass: 2"
_TOP_FIRST = re.compile(r"(?i)(bottom|oldest).* last|(?!bottom|oldest).* (first|bottom|down)")
_PASS_SYNONYM = re.compile(r"(?i)\b(round|lap|cycle|through|(second|third|last|\d..) (time|go))\b")
_PYSOL = re.compile("(?i)pysol")
_CARD_LIKE = re.compile(r"(?i)\d+|\b[ajqkt]\w?\b|club|diamond|heart|spade|[\U0001f0a0-\U0001f0de]")


class Line(NamedTuple):
    number: int
    text: str
    kind: str  # data, seed, record, title or blank
    tokens: list[Token]  # without the label
    cards: Sequence[Card] = ()  # without the gaps
    label: Sequence[Token] = ()

    @property
    def kinds(self) -> str:
        return join_kinds([*self.label, *self.tokens]).strip(",():")

    def create_error(self, token_index: int = 0) -> PyramidError:
        word = next(t.text for t in [*self.label, *self.tokens][token_index:] if t.kind not in ",(")
        return PyramidError(
            f"line {self.number}: {format_value(word)} is not a card, a label or a seed in "
            f"{self.text.strip()[:60]!r}: write cards as 6d or 10♥, {_LABELS}, give each seed its "
            "own line, and start any remark with #"
        )


class Draft:
    """One game's lines so far. Cards before any pile's label are the pyramid's."""

    def __init__(self, rules: Rules, previous: Draft | None = None) -> None:
        self.rules, self.is_first, self.length = rules, previous is None, 0
        self.lines, self.cards, self._titles = list[Line](), list[Card](), list[Line]()
        self.pending_titles: list[Line] = previous.pending_titles[:] if previous else []
        self._follows_deal: bool = previous is not None and not previous._pass_line
        self._piles: dict[str, list[tuple[tuple[int, int, int], list[Card]]]] = {}
        self._remarks: list[tuple[str, Token]] = []  # each pile's stated order and card count
        self._pile, self._is_labelled, self._pass_number = "pyramid", False, 1
        self._pass_line: int = 0
        self._cell = self._bracket = self._gap_count = self._card_like_count = 0
        self._index: list[str] = []  # the index that the next row's label must have

    @property
    def kind(self) -> str:
        """Empty if there is no game. Ranks alone on too few lines for a deal are seeds."""
        if self.lines and self.lines[-1].kind != "data":
            return self.lines[-1].kind
        if 0 < len(self.cards) < 20 and all(line.kinds == "d" for line in self.lines):
            return "seed"
        return "data" if self.cards or self._pass_line or self._piles.keys() - {"pyramid"} else ""

    @property
    def _is_position(self) -> bool:
        """A deal that lacks a king is an error, so a position needs an explicit sign."""
        has_gaps = self._gap_count > 0 and len(self.cards) != self.rules.deck_size
        has_label = "waste" in self._piles or "removed" in self._piles or self._pass_line > 0
        return has_label or has_gaps or UNSEEN in self.cards

    def is_finished(self, line: Line) -> bool:
        """Whether nothing after `line` can belong to it. `Pass:` may follow labelled piles."""
        is_open = self._is_labelled and len(self.lines) > 1 and self._pass_line != line.number
        is_open = is_open and (line.kind != "blank" or self._is_position)
        return len(self.cards) >= self.rules.deck_size + is_open

    def is_ended_by(self, line: Line) -> bool:
        """Whether `line` starts another game."""
        if line.kind != "data" or not (self.cards or self.kind):
            return line.kind in ("seed", "record") and bool(self.kind)
        kinds, size, last = line.kinds, len(line.cards), self.lines[-1]
        missing, is_apart = self.rules.deck_size - len(self.cards), line.number > last.number + 1
        if "J" in kinds or ("S" in kinds and self._pass_line):
            return True
        if kinds[0] in "PT":
            pile = next(token.value for token in line.tokens if token.kind in "PT")
            return pile in self._piles or {pile, *self._piles} >= {"pyramid", "deck", "stock"}
        if size and (is_apart or self._pass_line == last.number) and self._is_position:
            with suppress(PyramidError):
                return bool(self._parse_piles(False))
            return self._pass_line == last.number and len(self.cards) > self.rules.pyramid_size
        is_apex = size == len(self.lines[0].cards) == 1 < len(last.cards) and missing < 5
        return (is_apart and (is_apex or self.kind == "seed")) or size > max(missing + 4, 12)

    def add_line(self, line: Line) -> None:
        self.length += len(line.text)
        if line.kind == "title":
            self.pending_titles.append(line)
            self._card_like_count += len(_CARD_LIKE.findall(line.text))
            if self._card_like_count >= 40:  # it may be a deal in an unknown notation
                raise line.create_error()
        elif line.kind != "blank":
            for title in self.pending_titles + [line._replace(tokens=[])] * bool(line.label):
                index = re.findall(r"\d{1,9}", [*title.label, *title.tokens][0].text)
                if self.cards:  # among the cards, only a row's index may be skipped, and in order
                    if title.kinds != "I" or index not in ([], ["1"], self._index or index):
                        raise title.create_error()
                    self._index = [str(int(digits) + 1) for digits in index]
                self._titles.append(title)
            self.lines.append(line)
            self.cards, self.pending_titles = [*self.cards, *line.cards], []
            self._add_tokens(line)

    def _add_tokens(self, line: Line) -> None:
        kinds = join_kinds(line.tokens)
        kinds = re.sub(r"\(([cdrg])\)", r"_\1_", kinds) if "(" in kinds else kinds  # [5h] is no row
        for kind, token in zip(kinds, line.tokens, strict=True):
            self._cell += kind == ","
            self._bracket += kind in "()"
            self._gap_count += kind == "g"
            if kind in "cdrg":
                row_keys = len(self.lines), self._cell, self._bracket
                self._piles.setdefault(self._pile, []).append((row_keys, token.value))
            elif kind in "PT":
                self._pile, self._is_labelled = token.value, True
                self._piles = {token.value: []} | self._piles if kind == "P" else self._piles
            elif kind in "ON":
                self._remarks.append((self._pile, token))
            elif kind == "S":
                numbers = re.findall(r"\d+", token.text) or [" fst".index(token.text[0].lower())]
                is_stray = self._pass_line or (self._follows_deal and not self.cards)
                if is_stray or numbers[1:] not in ([], [str(self.rules.passes)]):
                    raise PyramidError(
                        f"line {line.number}: {format_value(token.text)} belongs to no position "
                        f"under {self.rules}: write it once, after piles that have labels"
                    )
                self._pass_line, self._pass_number = line.number, int(numbers[0])

    def build_games(self, stock_optional: bool) -> list[ParsedGame]:
        """The game, or one game for each seed. Raises if a skipped title may have been data."""
        first, last, is_seed = self.lines[0].number, self.lines[-1].number, self.kind == "seed"
        for index, title in enumerate(self._titles if is_seed else []):
            is_heading = self.is_first and not index and title.kinds[0] == "w"
            if re.search("[nI]" if is_heading else "[dnI]", title.kinds) or _PYSOL.search(
                title.text
            ):
                raise title.create_error()
        for title in self._titles + self.pending_titles if self._is_position else []:
            is_setting = title.number == last + 1 and re.match("(?!J).*[dn:]", title.kinds)
            if not self._pass_line and (is_setting or _PASS_SYNONYM.search(title.text)):
                raise title.create_error()
        location = f"line {last}" if first == last or is_seed else f"lines {first} to {last}"
        try:
            seeds = [t for line in self.lines * is_seed for t in line.tokens if t.kind in "Gnd"]
            games = [_deal_number(t.text, self.rules) for t in seeds]
            games = games or [self._parse_piles(stock_optional)]
            return [game._replace(location=location) for game in games]
        except PyramidError as error:
            title = next((title for title in self._titles[::-1] if title.tokens), self.lines[0])
            note = f"; line {title.number}, {format_value(title.text.strip())}, was read as a title"
            note *= title.kind == "title"
            raise PyramidError(f"{location}: {error}{note}") from None

    def _get_cards(self, pile: str) -> list[Card]:
        """A pile in the standard order: the waste with its top card last, the others top first."""
        cards = [card for _, run in self._piles.get(pile, ()) for card in run]
        if self._gap_count and (pile not in ("pyramid", "deck") or not self._is_position):
            cards = [card for card in cards if card is not GAP]
        for remark in (remark for name, remark in self._remarks if name == pile):
            if remark.kind == "N":
                if (count := len(cards) - cards.count(GAP)) != int(remark.text.split()[0]):
                    raise PyramidError(f"the {pile} has {count} cards, not {remark.text}")
            elif bool(_TOP_FIRST.fullmatch(remark.text)) == (pile == "waste"):
                if pile != "waste":
                    raise PyramidError(f"the {pile} is listed backwards, {remark.text}: {_ORDER}")
                cards.reverse()
        return cards

    def _parse_piles(self, stock_optional: bool) -> ParsedGame:
        rules, size, is_position = self.rules, self.rules.pyramid_size, self._is_position
        top = "pyramid" if "pyramid" in self._piles else "deck"
        pyramid, stock, waste, removed = map(self._get_cards, (top, "stock", "waste", "removed"))
        stock = self._get_cards("deck") + stock if top == "pyramid" else stock
        is_opening = stock_optional and len(pyramid) == len(self.cards) == size and not is_position
        validate_deck(self.cards, rules, is_position or is_opening, self.lines)
        if len(self._piles.get(top, ())) > 1:
            self._validate_rows(top)
        if len(pyramid) < size or (stock and len(pyramid) > size):
            raise PyramidError(
                f"the pyramid has {len(pyramid)} cards, and under {rules} it must have {size}: "
                f"{_ORDER}, or {_LABELS}"
            )
        if not (is_position or is_opening):
            return ParsedGame(assign_suits(pyramid + stock))
        stock = stock or [card for card in pyramid[size:] if card is not GAP]
        stock += [UNSEEN] * rules.stock_size * is_opening
        piles = Piles(pyramid[:size], waste, stock, removed, self._pass_number)
        return build_position(piles, rules)

    def _validate_rows(self, pile: str) -> None:
        """Raise if lines, cells or brackets group the pyramid's cards in another order."""
        runs = [run for run in self._piles[pile] if run[1] != [GAP] or self._is_position]
        rules, triangle = self.rules, list(range(1, max(self.rules.rows, 3) + 1))
        pyramid_size = rules.pyramid_size
        for key in [int(not runs or runs[0][0][0] == runs[-1][0][0])] + [2] * bool(self._bracket):
            rows = [[*row] for _, row in groupby(runs, lambda run: run[0][key])]  # noqa: B023
            sizes = [sum(len(cards) for _, cards in row) for row in rows]
            height = next(index for index, size in enumerate([*sizes[:7], 0]) if size != index + 1)
            windows = [sizes[i : i + len(triangle)] for i in range(len(sizes) * (height < 2))]
            if any(window[:6] == triangle[:-7:-1] for window in windows):
                raise PyramidError(f"the pyramid is upside down, in rows of {sizes[:7]}: {_ORDER}")
            if triangle in windows or sizes == [rules.stock_size, pyramid_size]:
                raise PyramidError(f"there are cards before the pyramid's apex: {_ORDER}")
            if height > rules.rows and sizes[rules.rows :][:2] != [rules.rows + 1] * 2:
                raise PyramidError(f"the pyramid has {height} rows: use rules with rows={height}")
            # Lines may wrap anywhere, but brackets hold the rows or the whole pyramid.
            is_bracketed = key == 2 and len(rows) > 1 and sizes[0] != pyramid_size
            is_rows = height >= 2 or is_bracketed or sorted(sizes[: len(triangle)]) == triangle
            if is_rows and height < min(rules.rows, len(rows)):
                raise PyramidError(
                    f"line {self.lines[rows[height][0][0][0] - 1].number} has {sizes[height]} "
                    f"cards, but row {height + 1} of {rules.rows} takes {height + 1}: {_ORDER}"
                )


def _deal_number(text: str, rules: Rules) -> ParsedGame:
    digits = re.sub(r"^\D*?(?=-?\d)", "", text, count=1)
    number: Any = int(digits) if re.fullmatch(r"-?[\d_]+", digits) else digits
    if text[0] in "pP":
        return ParsedGame(create_pysol_deck(number, rules))
    return ParsedGame(create_seeded_deck(number, rules), number)
