"""The tokenizer. Each token kind is one character, so the grammar can match kinds with `re`.

c  a card with a suit, or ??   P  stock, waste or removed    I  an index: `Row 3`, `#7`, `7.`
r  a rank letter, no suit      T  pyramid or deck            J  `Deal 7`, `Game #7`
d  a rank from 1 to 13         O  a pile's order             G  `seed 7`, `pysol:7`
g  a gap: --                   N  a pile's card count        S  the pass number
n  any other number            R  rules, or one option       K  a keyword in no known form
w  any other word or symbol    :  a colon    ,  a cell delimiter    ( )  brackets
"""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from pyramid_env.cards import PLAIN_SUITS, UNSEEN, Card, parse_card
from pyramid_env.rules import PRESETS

GAP = Card(0, "--")  # an empty pyramid slot
OPTION_NAME = "passes|draw|target|rows|overlap|clear[ -]all|stock[ -]playable"

_PILES = (
    "(?P<pyramid>pyramid|tableau|board|triangle)|(?P<deck>deck|pack)|(?P<waste>waste(?:pile)?)"
    "|(?P<stock>stock(?:pile)?|talon|draw ?pile)|(?P<removed>removed|foundations?)"
)
_RANK, _PRESET = "(?:10|[1-9atjqk])", "|".join(PRESETS).replace("-", "[ -]")
_CARDS = rf"(?:(?:{_RANK} ?[cdhs])+|(?:[cdhs]{_RANK})+)(?!\w)"
_OPTION = rf"(?:{OPTION_NAME})[\s\"'*]*[:=][\s\"'*]*\w+"
_SEPARATOR = r"(?:[\s:=#,;|\"'*]|[-\u2013\u2014]\s)*"
_NUMBER = r"(?:(?<!\S)-)?\d{1,31}(?:_\d{1,9}){0,9}(?:\.\d+|e\+?\d+)?\b"
_PATTERNS = {  # the first that matches wins, and characters that none matches are separators
    "c": rf"{_CARDS}(?: {_CARDS})*|\?\?|(?<![\w?])\?|(?!\d+\b)\w{{32,}}",
    "I": r"row[ #-]*\d+\b|^\d+[.):](?!\S)|(?:[a-z]+ row|apex|base|(?<=[a-z] )# ?\w+)(?=:)"
    r"|#\d+\b(?![cdhs])",
    "skip": r"https?://[^\s,;|]*|//.*|#(?!n/a|[a-z/0]+[!?]).*|^[-*\u2022] (?=[a-z*]{3})"
    r"|(?:stock last|(?:pyramid|apex) first)\b",
    "R": rf"rules?{_SEPARATOR}(?:{_OPTION}|{_PRESET})(?:\s*,\s*{_OPTION})*\b|{_OPTION}|draw \d\b"
    rf"|(?:{_PRESET}) rules\b|(?<![^,;|\t(]) ?(?:{_PRESET})(?=\s*(?:[,;|)]|$))",
    "S": rf"pass(?: number)?{_SEPARATOR}\d{{1,9}}\b(?:\s*(?:of|/)\s*\d{{1,9}}\b)?"
    r"|(?:first|second|third|\d(?:st|nd|rd|th)) pass\b",
    "G": rf"(?:seed|pysol(?:fc)?){_SEPARATOR}{_NUMBER}",
    "J": r"(?:deal|game)[ #-]*\d+\b",
    "P": r"(?:(?:here(?: is|'s)|and|then|the|my|cards|left|remaining|in) ){0,5}"
    rf"(?:{_PILES})\b(?: (?:pile|cards?|left|remaining|is|are|has)\b)*",
    "O": r"(?:top|next|newest|latest|most recent|bottom|oldest)(?: card| row)? (?:first|last)\b"
    r"|top (?:to bottom|down)\b|bottom (?:to top|up)\b",
    "N": r"\d{1,2} cards?\b|(?<=\()\d{1,2}(?=\) ?:)",
    "K": r"(?:pass(?:es)?|re-?(?:cycle|deal)[sd]?|rules?|discard\w*|revers\w+|backwards?|upside"
    r"|inverted|mirror\w*|diagonal\w*|columns?|bottom|base|right to left)\b",
    "date": r"(?<![-/.])\d{1,4}(?P<mark>[-/.])\d\d?(?P=mark)\d{1,4}(?![-/.]?\d)|\d\d?(?::\d\d)+\b"
    r"|(?<=[a-z] )(?:\d\d?, )?(?:19|20)\d\d\b",
    "g": r"(?<!-)--(?!-)|(?<![\w-])[-\u2013\u2014](?![\w-])|(?:null|none|empty)\b",
    "n": _NUMBER,
    "punctuation": r"[:,;|\t/()\[\]{}]",
    "w": r"#?\w+(?:['\u2019]\w+|(?<=#n)/a)*\?*|\.\.\.|[^\s\"'`\u2018-\u201d*=.!>\\\u2013\u2014-]",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{regex})" for kind, regex in _PATTERNS.items()), re.I)
_CARD_OR_CHARACTER = re.compile(rf"{_RANK} ?[cdhs]|[cdhs]{_RANK}|10|\?\?|\S", re.I)
_PUNCTUATION_KINDS = dict(zip(":,;|\t/()[]{}", ":,,,,,()()()", strict=True))
# Soft hyphens, zero-width characters, direction marks and byte-order marks.
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")


class Token(NamedTuple):
    kind: str
    text: str
    value: Any = None  # the cards for the kinds c, r, d and g, and the pile's name for P and T


def tokenize_line(text: str) -> list[Token]:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).translate(PLAIN_SUITS)
    tokens: list[Token] = []
    for match in _TOKEN.finditer(re.sub(r"(?<!\d)_|_(?!\d)", " ", text).strip()):
        kind, word = match.lastgroup or "", match[0]
        if kind == "I" and word[0] == "#" and re.search("([cgSG]|[dr][dr])$", join_kinds(tokens)):
            break  # after data, "#1" starts a comment
        if kind == "c":
            tokens += map(classify_word, _CARD_OR_CHARACTER.findall(word))
        elif kind in ("n", "w", "date"):
            tokens.append(classify_word(word, "n" if kind == "n" else "w"))
        elif kind == "P":
            pile = next(filter(match.group, ("pyramid", "deck", "stock", "waste", "removed")))
            tokens.append(Token("T" if pile in ("pyramid", "deck") else "P", word, pile))
        elif kind != "skip":
            tokens.append(Token(_PUNCTUATION_KINDS.get(word, kind), word, [GAP]))
    for match in re.finditer("c(?:(?<!cc)(?=w)|(?<=wc)(?!c))", join_kinds(tokens)):
        if (word := tokens[match.start()].text).lower() in ("as", "ah", "ad", "st", "ha", "ca"):
            tokens[match.start()] = Token("w", word)  # English, as in "As dealt"
    return tokens


def join_kinds(tokens: list[Token]) -> str:
    return "".join([token.kind for token in tokens])


@lru_cache(maxsize=1024)
def classify_word(word: str, default_kind: str = "w") -> Token:
    text = re.sub(r"(?i)^([cdhs])(.+)", r"\2\1", word.replace(" ", ""))  # the suit may come first
    card = (
        UNSEEN
        if word in ("?", "??")
        else parse_card({"11": "J", "12": "Q", "13": "K"}.get(text, text))
    )
    kind = default_kind if not card else "c" if card.suit else "d" if word.isdecimal() else "r"
    return Token(kind, word, [card])
