"""The grammar of deals and positions, over the token kinds that `tokenizer.py` lists.

A line is data, a seed or a title. Every token of a data line is used. A title is skipped, so it
may stand only between games, and may hold no card, no keyword and no number that may be a seed.
"""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pyramid_env.cards import DECK
from pyramid_env.deals.draft import Draft, Line
from pyramid_env.deals.position import ParsedGame
from pyramid_env.deals.records import split_records
from pyramid_env.deals.tokenizer import Token, join_kinds, tokenize_line
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value

MAX_GAME_LENGTH = 1_000_000  # characters, with the titles and comments before it

_LABEL = r"(?![(,]*T[()NOS]*:|.*T\()[wgIJGTN(),rdn]{1,12}:|[(,]*[IJG]|[nd](?=(?:c{4}){10,}$)"
_CARDS = r"[cdrg(),:]|S(?!,*[cdr])"
_DATA = re.compile(rf"({_LABEL}|)(?:{_CARDS})*(?:[PT](?:[PTNO]|(?<=[PT])S|{_CARDS})*)?")
_NOT_TITLE = re.compile(r"[cPSKOG]|T\(|^[(,]*(n|d[,(dn])|[:,]n(?![wdn])|,d(,|$)|[dr]{4}")
_DECK_CELLS = "[cdr]+", "c(?:,c)*", "c+(?:,+c+)*", "[dr](?:,[dr])*"
_PLAIN_SEED = re.compile(r"(seed: \d|\d{3})\d{0,20}\s*")
_PLAIN_CARDS = {text: card for card in DECK for text in (str(card), card.name)}
_PLAIN_CARDS |= {case(str(card)): card for card in DECK for case in (str.lower, str.upper)}

type _Items = Iterable[tuple[int, str | list[str]]]  # numbered lines and records


def parse_game(text: str, rules: Rules, stock_optional: bool = False) -> ParsedGame:
    """The one deal or position in `text`. With `stock_optional`, a pyramid alone is an opening."""
    if not isinstance(text, str) or len(text) > MAX_GAME_LENGTH:
        raise PyramidError(
            f"text must be a str of up to {MAX_GAME_LENGTH:,} characters, not {format_value(text)}"
        )
    return _parse_single_game(split_records(io.StringIO(text, newline=None)), rules, stock_optional)


def parse_games(lines: Iterable[str], rules: Rules) -> Iterator[ParsedGame]:
    """Each deal or position in `lines`, as soon as its last line has been read."""
    seeded = None
    for draft in _group_lines(split_records(lines), rules, is_stream=True):
        games = _build_games(draft, False)
        if draft.kind != "data" or games[0][:3] != seeded:  # else the seed was these cards' title
            yield from games
        seeded = (games[-1].cards, None, None) if draft.kind == "seed" else None


def _parse_single_game(items: _Items, rules: Rules, stock_optional: bool) -> ParsedGame:
    drafts = list(islice(_group_lines(items, rules, is_stream=False), 3))
    first, *others = [game for draft in drafts for game in _build_games(draft, stock_optional)]
    if [draft.kind for draft in drafts] == ["seed", "data"]:  # the seed is the cards' title
        return first if (first.cards, None, None) == others[0][:3] else others[0]
    if others:
        raise PyramidError(f"a second deal starts on {others[0].location}: give one")
    return first


def _build_games(draft: Draft, stock_optional: bool) -> list[ParsedGame]:
    if draft.kind == "record":
        fields = [(draft.lines[-1].number, token.text) for token in draft.lines[-1].tokens]
        return [_parse_single_game(fields, draft.rules, stock_optional)]
    return draft.build_games(stock_optional)


def _group_lines(items: _Items, rules: Rules, is_stream: bool) -> Iterator[Draft]:
    """One draft for each game. In a stream, a finished game does not wait for the next line."""
    draft, number = Draft(rules), 1
    for number, item in items:
        line = _parse_line(number, item, rules)
        if draft.is_ended_by(line):
            yield draft
            draft = Draft(rules, draft)
        draft.add_line(line)
        if draft.length > MAX_GAME_LENGTH:
            raise PyramidError(f"line {number}: no deal in {MAX_GAME_LENGTH:,} characters")
        if line.kind in ("seed", "record") or (is_stream and draft.is_finished(line)):
            yield draft
            draft = Draft(rules, draft)
    if draft.kind:
        yield draft
    elif draft.is_first:
        raise PyramidError(f"line {number}: found no cards, such as 6d 5h Ah, and no seed")
    for title in draft.pending_titles:
        if re.search("[dnIJ]", title.kinds):  # no game follows, so the number is not its label
            raise title.create_error()


def _parse_line(number: int, text: str | list[str], rules: Rules) -> Line:
    if not isinstance(text, str):
        return Line(number, "", "record", [Token("w", field) for field in text])
    # Two fast paths: a seed, and cards with one kind of separator.
    if _PLAIN_SEED.fullmatch(text):
        return Line(number, text, "seed", [Token("n", text.strip())])
    words = map(str.strip, text.split(",")) if "," in text else text.split()
    cards: list[Any] = [*map(_PLAIN_CARDS.get, words)]
    if all(cards):
        return Line(number, text, "data" if cards else "blank", [Token("c", text, cards)], cards)
    tokens = [t for t in tokenize_line(text) if t.kind != "R" or not _match_rules(t, rules)]
    if rule := next((token.text for token in tokens if token.kind == "R"), None):
        raise PyramidError(f"line {number}: {rule[:60]!r} differs from the rules in use, {rules}")
    tokens = _select_deck_cells(tokens, rules.deck_size)
    line, kinds = Line(number, text, "title", tokens), join_kinds(tokens)
    # A header such as c1,c2,... numbers the cards.
    indices = [*map(int, re.findall(r"\d{1,9}", text)[:20])] if "n" in kinds or "w" in kinds else []
    if not line.kinds or indices in ([*range(20)], [*range(1, 21)]):
        return line._replace(kind="blank")
    if line.kinds in ("n", "G"):
        return line._replace(kind="seed")
    start, end = (match.end(1), match.end()) if (match := _DATA.match(kinds)) else (0, 0)
    # "Difficulty: 3" and "Pyramid 2" are titles, but "Row 1: 3" is a card.
    if end == len(kinds) and kinds[start:].strip(",():") and not re.fullmatch("Td|w+:d", kinds):
        cards = [token.value[0] for token in tokens[start:] if token.kind in "cdr"]
        body = tokens[start:] if kinds[start:].strip("c") else [Token("c", text, cards)]
        return Line(number, text, "data", body, cards, tokens[:start])
    if _NOT_TITLE.search(kinds):
        raise line.create_error(end if kinds[end:].strip(",():") else 0)
    return line


def _select_deck_cells(tokens: list[Token], deck_size: int) -> list[Token]:
    """Of a spreadsheet row with no keyword, the cells that hold a whole deck, if any do."""
    kinds = join_kinds(tokens)
    if "," in kinds and not re.search("[PSKO]", kinds) and kinds.count("c") < 1.5 * deck_size:
        patterns = (rf"(?<![^,:])\(*{cells}\)*(?![^,])" for cells in _DECK_CELLS)
        matches = (match for pattern in patterns for match in re.finditer(pattern, kinds))
        spans = {match.span() for match in matches if len(re.sub(r"\W", "", match[0])) == deck_size}
        if len(spans) == 1:
            return tokens[slice(*spans.pop())]
    return tokens


def _match_rules(token: Token, rules: Rules) -> bool:
    """Whether `token`, which states whole rules or one option, agrees with `rules`."""
    text = re.sub(r"[\"'*]| rules$", "", token.text.lower()).strip()
    text = re.sub(r"\b[ -]\b", "_", re.sub(r" *:|(?<=draw) (?=\d)", "=", text))
    name, spec = text.partition("=")[0].strip(), re.sub(r"^rules?[\W_]*", "", text)
    with suppress(PyramidError):
        stated = Rules.parse(spec)
        return vars(stated)[name] == vars(rules)[name] if name in vars(rules) else stated == rules
    return False
