import io
import itertools
import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyramid_env import Deal, PyramidError, Rules
from pyramid_env.deal_files import read_deals

TEXT = (
    "6d 5h Ah Jd 4s Ks 6s 8c 2h 4d 9s Kd 6c Ad 8s Ac 5c 9d 7h 3h 8d 5s 4c Qc Jh Kc Kh 3c "
    "3s 9c As 5d Qh Ts 4h 7s Td 9h Th 7c 8h 2c 7d Tc 2d 6h 2s Js Qd 3d Qs Jc"
)
WORDS = TEXT.split()
RANKS = [word[0] for word in WORDS]
PYRAMID, STOCK = " ".join(WORDS[:28]), " ".join(WORDS[28:])
SYMBOLS = TEXT.translate(str.maketrans("cdhs", "♣♦♥♠"))
OTHER = str(Deal.from_seed(1))


def split_rows(words, rows=7):
    cards = iter(words)
    return [" ".join(itertools.islice(cards, n)) for n in [*range(1, rows + 1), 99]]


def format_layout(words, rows=7):
    return "\n".join(row.center(30) for row in split_rows(words, rows)) + "\n"


def read_deal_texts(text, rules="classic"):
    return [str(deal) for deal in read_deals(io.StringIO(text), rules)]


SPELLINGS = {
    "upper case": TEXT.upper(),
    "lower case": TEXT.lower(),
    "tens": TEXT.replace("T", "10"),
    "symbols": SYMBOLS,
    "hollow symbols": TEXT.translate(str.maketrans("cdhs", "♧♢♡♤")),
    "emoji": re.sub("([♣♦♥♠])", "\\1\ufe0f", SYMBOLS),
    "a space before each suit": re.sub("([♣♦♥♠])", " \\1", SYMBOLS),
    "commas": ", ".join(WORDS) + ",,,",
    "semicolons": ";".join(WORDS),
    "tabs": "\t".join(WORDS),
    "hyphens": "-".join(WORDS),
    "run together": "".join(WORDS),
    "non-breaking spaces": "\u00a0".join(WORDS),
    "invisible marks": f"\ufeff\u200e{TEXT}\u200b",
    "a sentence's full stop": TEXT + ".",
    "a Python list": repr(WORDS),
    "curly quotes": f"\u201c{TEXT}\u201d",
    "a Markdown table": f"| deal |\n|---|\n| {TEXT} |",
    "a code block": f"```text\n{TEXT}\n```",
    "one card a line": "\r\n".join(WORDS),
    "old Mac line ends": format_layout(WORDS).replace("\n", "\r"),
    "a pyramid": format_layout(WORDS),
    "double spacing": format_layout(WORDS).replace("\n", "\n\n"),
    "rows between slashes": " / ".join(split_rows(WORDS)),
    "labelled rows": "\n".join(f"Row {n}: {row}" for n, row in enumerate(split_rows(WORDS), 1)),
    "headings": f"Pyramid:\n{PYRAMID}\n\nStock (top first):\n{STOCK}",
    "headings in the line": f"Pyramid: {PYRAMID} Stock: {STOCK}",
    "the stock first, with labels": f"Stock\n{STOCK}\nPyramid\n{PYRAMID}",
    "other names for the piles": f"Draw pile: {STOCK}\nThe board: {PYRAMID}",
    "a deck that is the stock": f"Tableau: {PYRAMID}\nDeck: {STOCK}",
    "a deck that is the deal": f"Deck:\n{format_layout(WORDS)}",
    "suits first": " ".join(word[::-1] for word in WORDS),
    "symbols first": " ".join(word[::-1] for word in SYMBOLS.split()).replace("T", "10"),
    "dashes with spaces": " - ".join(WORDS),
    "a named row": f"name,cards,note\nMonday,{TEXT},hard",
    "a named row of cells": ";".join(["Deal A", "2024-05-01", *WORDS, "won"]),
    "a row with a quoted deal": f'7,"{", ".join(WORDS)}",Kh 4c 9c',
    "a column for each pile": f"pyramid,stock\n{PYRAMID},{STOCK}",
    "numbered columns": ",".join(f"c{n}" for n in range(1, 53)) + "\n" + ",".join(WORDS),
    "a line of JSON": json.dumps({"deal": TEXT, "winnable": True, "moves": ["Kc", "draw"]}),
    "JSON with lists": json.dumps({"stock": WORDS[28:], "pyramid": WORDS[:28]}, indent=1),
    "comments": f"# {OTHER}\n// 6d 7h\n{TEXT}  # won in 2 passes",
    "a deal commented out": f"#{SYMBOLS}\n#{TEXT}\n{TEXT} #1 of 2",
    "a link before it": f"https://example.org/deals {TEXT}",
    "a header row": ",".join(map(str, range(1, 53))) + "\n" + ",".join(WORDS),
    **{
        f"the title {title}": f"{title}\n{format_layout(WORDS)}"
        for title in [
            *("Deal 7", "A hard deal", "As dealt", "Game 3 of 10", "Passes: 3", "Pyramid 2"),
            *(
                "1/2/2024",
                "10:30",
                "=====",
                "--",
                "#1",
                "2.",
                "Stock last",
                "https://example.org/a/7",
            ),
        ]
    },
    **{
        f"the label {n}": f"{n} {TEXT}" for n in ["Deal 7:", "Game 3", "1.", "2)", "#3", "4,", "17"]
    },
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_deal_reads_the_same_however_it_is_typed(text, tmp_path):
    assert str(Deal.parse(text)) == TEXT
    file = tmp_path / "deals.txt"
    file.write_text(f"{text}\n{OTHER}\n\n{text}", encoding="utf-8", newline="")
    assert [str(deal) for deal in read_deals(file)] == [TEXT, OTHER, TEXT]


@pytest.mark.parametrize(
    "text",
    [
        " ".join(RANKS),
        "#1 " + " ".join(RANKS),
        "".join(RANKS).replace("T", "10"),
        "Deal 1\n" + format_layout(RANKS),
        "\n".join(f"Row {n}: {row}" for n, row in enumerate(split_rows(RANKS), 1)),
        ",".join(str("A23456789TJQK".index(rank) + 1) for rank in RANKS),
    ],
)
def test_bare_ranks_are_given_suits_in_order(text):
    deal = Deal.parse(text)
    assert deal.ranks == Deal.parse(TEXT).ranks
    assert str(deal).startswith("6c 5c Ac Jc 4c Kc 6d")


FAULTS = [
    ("", "found no cards"),
    ("hello there", "found no cards"),
    ("title\n" + TEXT.replace("Jd", "Jx"), "line 2: 'Jx' is not a card"),
    (TEXT.replace("Ts", "1Os"), "'1Os' is not a card"),
    (TEXT.replace("6d", "66"), "'66' is not a card"),
    ("".join(WORDS).replace("Jd", "Xd"), "'X' is not a card"),
    (",".join(["#N/A", *WORDS[1:]]), "'#N/A' is not a card"),
    (f"{TEXT} : hard", "'hard' is not a card"),
    (TEXT[:-3], "line 1: .*51 cards.* 52; it lacks Jc"),
    (TEXT + " 6d", "line 1: .*53 cards.*6d twice"),
    (TEXT.replace("Jc", "6d"), "line 1: .*52 cards.*6d twice.*lacks Jc"),
    (TEXT.replace("Jc", "J"), "J has no suit"),
    (" ".join(["6", *RANKS]), "53 cards.*6 5 times"),
    (" ".join([*RANKS[:-1], "K"]), "K 5 times.*lacks J"),
    (f"{TEXT} {OTHER}", "104 cards.*own line"),
    (str(Deal.from_seed(0, "pair10")), "40 cards.*target=10"),
    (format_layout(WORDS).replace("Jc", "5h"), r"lines 1 to 8: .*5h twice \(lines 2, 8\)"),
    (format_layout(WORDS).replace("6d", "6x"), "51 cards.*lacks 6d.*line 1, '6x'"),
    (format_layout(WORDS).replace("Ah", "Ax"), "line 2: 'Ax' is not a card"),
    (format_layout(WORDS, rows=6), "line 7 has 31 cards, but row 7"),
    ("\n".join([*split_rows(WORDS)[6::-1], STOCK]), "upside down"),
    ("\n".join([STOCK, *split_rows(WORDS)[:7]]), "before the pyramid's apex"),
    (f"Stock: {STOCK}\n{PYRAMID}", "pyramid has 0 cards"),
    (f"Stock\n{STOCK}\n{PYRAMID}", "pyramid has 0 cards.*label the piles"),
    (f"Deck: {STOCK}\n{PYRAMID}", "cards before the pyramid's apex"),
    (f"Pioche: {STOCK}\nJeu: {PYRAMID}", "line 2: 'Jeu'.*label the piles"),
    (f"{PYRAMID}\nPioche: {STOCK[:47]}\nRebut: {STOCK[48:]}", "line 2: 'Pioche'"),
    (f"{PYRAMID}\n{STOCK[:47]}\nRebut:\n{STOCK[48:]}", "line 3: 'Rebut'"),
    (f"{PYRAMID}\n{STOCK[:47]}\nDiscard pile\n{STOCK[48:]}", "line 3: 'Discard'.*Waste:"),
    (f"{PYRAMID}\nStock (bottom first): {STOCK}", "stock is listed backwards"),
    (f"{PYRAMID}\nStock: {STOCK.replace('Jc', '')}", "51 cards"),
    (f"{PYRAMID}\nStock: {STOCK[:47]}\nWaste: {STOCK[48:]}", "a position, not a deal"),
    (" ".join(f"{word[0]} of {word[1]}lubs" for word in WORDS), "line 1: .*6 of dlubs"),
    (" ".join(str(7 * number % 52) for number in range(52)), "line 1: '0' is not a card"),
    ("".join(chr(0x1F0A1 + number) for number in range(52)), "line 1: .* is not a card"),
    (format_layout([f"{word[0]}x" for word in WORDS]), "line 8: '3x' is not a card"),
    ("\n".join(f"{rank} of spades" for rank in RANKS), "line 20: .*of spades"),
    (f'{{"deal": "{TEXT}", "winnable": true,}}', "line 1: invalid JSON"),
    ("1000 1001 1002", "each seed its own line"),
    ("3 4 7", "if these are seeds"),
    ("pysol:0", "PySolFC game number must be .* from 1"),
    (TEXT.encode("utf-16").decode(errors="replace"), "UTF-8"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_broken_deal_is_refused_with_its_cause(text, message):
    with pytest.raises(PyramidError, match=message):
        Deal.parse(text)
    with pytest.raises(PyramidError, match=message):
        read_deal_texts(text)


def test_parse_takes_exactly_one_deal():
    with pytest.raises(PyramidError, match="second deal starts on line 2"):
        Deal.parse(f"{TEXT}\n{OTHER}")
    with pytest.raises(PyramidError, match=r"53 cards.*6d twice"):
        Deal.parse(f"{TEXT}\n6d")


def test_a_layout_must_fit_the_rules():
    assert str(Deal.parse(format_layout(WORDS, rows=4), "rows=4")) == TEXT
    with pytest.raises(PyramidError, match="rows=7"):
        Deal.parse(format_layout(WORDS), "rows=4")
    with pytest.raises(PyramidError, match=r"target=10 has no Jd, Ks.*target=13"):
        Deal.parse(TEXT, "pair10")


@pytest.mark.parametrize("layout", [" ".join, format_layout])
def test_a_short_deal_borrows_no_card_from_the_next(layout):
    following = layout(WORDS[::-1])  # it starts with the very card that is missing
    deals = read_deals(io.StringIO(f"{OTHER}\n{layout(WORDS[:-1])}\n{following}"))
    assert str(next(deals)) == OTHER
    with pytest.raises(PyramidError, match=r"lines? 2.*51 cards.*lacks Jc"):
        next(deals)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(PyramidError, match=r"can't read .*absent\.txt"):
        next(read_deals(tmp_path / "absent.txt"))


class EndlessStream(io.RawIOBase):
    def __init__(self, text):
        self.block, self.given = text.encode() * (4096 // len(text)), 0

    def readable(self):
        return True

    def readinto(self, buffer):
        buffer[: len(self.block)] = self.block
        self.given += len(self.block)
        return len(self.block)


@pytest.mark.parametrize(
    "text", ["6d ", "\0", "6d\n", "# " + "note " * 50 + "\n", "?" * 999 + "\n"]
)
def test_endless_input_is_refused_early_and_in_little_memory(text):
    source = EndlessStream(text)
    tracemalloc.start()
    try:
        with pytest.raises(PyramidError):
            next(read_deals(io.TextIOWrapper(io.BufferedReader(source))))
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    assert source.given < 1_100_000


def test_deals_come_before_their_file_ends():
    source = EndlessStream(TEXT + "\n")
    assert str(next(read_deals(io.TextIOWrapper(io.BufferedReader(source))))) == TEXT
    assert source.given < 10_000


def test_oversized_text_is_refused_without_being_quoted():
    for read in (Deal.parse, Rules.parse):
        with pytest.raises(PyramidError) as refusal:
            read("6d " * 1_000_000)
        assert len(str(refusal.value)) < 200


fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)
FRAGMENTS = ["\n", "\n\n", " ", ",", ":", "#", "1", "10", "A", "6d", "♠", "stock", "Row 1:", "2. "]
fragments = st.sampled_from(FRAGMENTS) | st.text(max_size=4)


@fuzz
@given(
    st.sampled_from([TEXT, SYMBOLS, format_layout(WORDS), format_layout(RANKS), ""]),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 3), fragments), max_size=6),
    st.sampled_from(["classic", "rows=2", "pair10"]),
)
def test_damaged_text_gives_a_whole_deal_or_our_own_error(text, edits, rules):
    for offset, length, fragment in edits:
        text = text[:offset] + fragment + text[offset + length :]
    try:
        deal = Deal.parse(text, rules)
    except PyramidError as error:
        assert 0 < len(str(error)) < 1000
    else:
        assert len(set(deal.cards)) == Rules.parse(rules).deck_size
        assert read_deal_texts(text.replace("\r", "\n"), rules) == [str(deal)]


@fuzz
@given(
    st.integers(0, 51), st.text("xX0?6Jd♠", max_size=3), st.sampled_from([" ".join, format_layout])
)
def test_one_mistyped_card_never_reads_as_another_deal(index, typo, layout):
    text = layout([*WORDS[:index], typo, *WORDS[index + 1 :]])
    try:
        deals = read_deal_texts(f"{text}\n{OTHER}")
    except PyramidError as error:
        assert re.match(r"lines? \d", str(error))
    else:
        assert deals == [TEXT, OTHER]


RULE_FRAGMENTS = [
    "relaxed",
    ",",
    "=",
    "passes=",
    "rows=",
    "overlap=",
    "true",
    "unlimited",
    "3",
    "²",
]


@fuzz
@given(st.lists(st.sampled_from(RULE_FRAGMENTS) | st.text(max_size=3), max_size=7).map("".join))
def test_any_rules_text_gives_rules_that_spell_back_or_our_own_error(text):
    try:
        rules = Rules.parse(text)
    except PyramidError as error:
        assert 0 < len(str(error)) < 300
    else:
        assert Rules.parse(str(rules)) == rules
