"""Records: JSON objects, and CSV rows under a header. Each field becomes a labelled line."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from pyramid_env.deals.tokenizer import OPTION_NAME, join_kinds, tokenize_line
from pyramid_env.support.errors import PyramidError

MAX_LINE_LENGTH = 10_000  # characters; also the limit for a JSON object

_JSON_START = re.compile(r"[\s\ufeff\[,]*\{\s*(?:\"[^\"]*\"\s*:|$)")
_HEADER = re.compile(
    r"(?i)(?=.*[,;\t|])(?=.*(seed|pysol|stock|talon|draw|waste|pass|rules|position))[^#]*$"
)
_GAME_KEYS = {"deal", "position", "cards"}


def split_records(texts: Iterable[str]) -> Iterator[tuple[int, str | list[str]]]:
    """Number the lines, and replace each record with the list of its fields' lines."""
    lines = enumerate(texts, 1)
    header, delimiter, following = list[str](), ",", (text for _, text in lines)
    for number, text in lines:
        if len(text) > MAX_LINE_LENGTH:
            raise PyramidError(f"line {number} is over {MAX_LINE_LENGTH:,} characters")
        if "\0" in text:
            raise PyramidError(f"line {number} is not UTF-8 text: it contains a NUL character")
        try:
            if "{" in text and _JSON_START.match(text):
                yield from ((number, record) for record in _parse_json(text, following))
            elif len(text) < 100 and _HEADER.match(text) and (columns := _parse_header(text)):
                header, delimiter = columns
            elif header and re.match(r"(?!\s*(#\D|//)).*\w", text):
                cells = next(csv.reader(chain([text], following), delimiter=delimiter, strict=True))
                if "".join(cells[len(header) :]).strip():
                    raise csv.Error(f"it has {len(cells)} cells, and its header {len(header)}")
                yield number, _convert_fields(zip(header, map(str.strip, cells), strict=False))
            else:
                yield number, text
        except (ValueError, RecursionError, csv.Error) as error:
            cause = getattr(error, "msg", error)
            raise PyramidError(f"line {number}: invalid JSON object or CSV row: {cause}") from None


def _parse_json(text: str, following: Iterator[str]) -> Iterator[list[str]]:
    """The objects that start in `text`. The last may continue in the `following` lines."""
    decoder = json.JSONDecoder(object_pairs_hook=tuple)  # a dict would drop a repeated key
    while text := text.lstrip("\ufeff[], \t\r\n"):
        while text.count("{") > text.count("}") and len(text) <= MAX_LINE_LENGTH:
            text += next(following, "\0}")  # the default ends the loop with invalid JSON
        fields, end = decoder.raw_decode(text)
        yield _convert_fields(fields) if isinstance(fields, tuple) else [text]
        text = text[end:]


def _parse_header(text: str) -> tuple[list[str], str] | None:
    """The column names and the delimiter, if `text` names at least two columns."""
    delimiter = max(",;\t|", key=text.count)
    names = [name.strip('\ufeff" \t\r\n').lower() for name in text.split(delimiter)]
    has_data = re.search("[cdgnSG]", join_kinds(tokenize_line(text)))
    has_key = any(
        re.fullmatch(r"\w+( pile)?", n) and (n == "position" or _is_keyword(n)) for n in names
    )
    return (names, delimiter) if has_key and not has_data and sum(map(bool, names)) > 1 else None


@lru_cache
def _is_keyword(key: str) -> bool:
    is_setting = re.fullmatch(f"seed|pysol(fc)?|round|{OPTION_NAME}", key.replace("_", " "))
    return bool(is_setting or re.search("[PTKO]", join_kinds(tokenize_line(key))))


def _convert_fields(pairs: Iterable[tuple[str, Any]]) -> list[str]:
    """A field whose key is no keyword is an annotation, unless it may hold the record's cards."""
    fields = [(key.lower(), value) for key, value in pairs if value not in (None, "")]
    is_answer, texts = any(key == "winnable" for key, _ in fields), list[str]()
    has_game = any(key in _GAME_KEYS and not str(value).isdecimal() for key, value in fields)
    for key, value in sorted(fields, key=lambda field: not field[0].startswith(("seed", "pysol"))):
        if (
            has_game
            and key not in _GAME_KEYS
            and (not _is_keyword(key) or (is_answer and key == "removed"))
        ):
            continue
        text = value if isinstance(value, str) else json.dumps(value)
        if key in _GAME_KEYS and not text.isdecimal():
            texts += text.splitlines()
        elif _is_keyword(key) or re.search(
            "c,?c|[dr],?[dr]|^\\(?c\\)?$", join_kinds(tokenize_line(text))
        ):
            texts += f"{key}: {text}".splitlines()
    return texts or [""]
