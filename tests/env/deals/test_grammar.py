"""Every card, number, bracketed row and keyword of the input is used or named in an error."""

import io
import json
import random
import re
from itertools import islice

import pytest

from pyramid_env import Deal, Game, PyramidError
from pyramid_env.deal_files import read_games

DEAL = str(Deal.from_seed(1_000_006))
CARDS = DEAL.split()
ROWS = [[*islice(CARDS, size * (size - 1) // 2, size * (size + 1) // 2)] for size in range(1, 8)]
LAYOUT, STOCK = "\n".join(map(" ".join, ROWS)), " ".join(CARDS[28:])
PYRAMID = "Kd\nQs Kh\n2d 8d 9h\n9c 3h 4h Qc\n-- 2s 4s Ts Ks\n" + "-- " * 5 + "Ad\n" + "-- " * 7
WASTE, TALON = "7c 3c 8h Td 2h 7s 5s Tc 3d 9d Qd 4c As 6s 4d 9s", "Jd 5h 6c Jc Ah Jh"
POSITION = f"{PYRAMID}\nWaste: {WASTE}\nStock: {TALON}"
THIRD_PASS = f"{POSITION}\nPass: 3"
FIELDS = {"pyramid": PYRAMID, "waste": WASTE.split(), "stock": TALON.split()}
BACKWARDS = " ".join(WASTE.split()[::-1])


def read_texts(text):
    return [game.as_text() for game in read_games(io.StringIO(text))]


FORMS = {
    "one line": DEAL,
    "bare ranks": " ".join(card[0] for card in CARDS),
    "layout": f"{LAYOUT}\n{STOCK}",
    "labels": f"Stock: {STOCK}\nPyramid:\n{LAYOUT}",
    "brackets": f"Pyramid: {ROWS}\nStock: {CARDS[28:]}",
    "position": POSITION,
    "position with a pass": f"{POSITION}\nPass: 2",
    "seeds": "1000006\n3\nseed 7\npysol:1",
}
# A rule that agrees with the rules in use changes nothing, so these all disagree.
INSERTIONS = [
    *("Kd", "7h", "??", "1000007", "[4c 9c]", "Pass 3", "third pass", "passes", "Recycles left: 0"),
    *("Rules: tut", "draw=3", "Discard", "reversed", "(bottom first)", "Removed: 4c", "seed 9"),
]


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_token_inserted_anywhere_changes_the_result_or_is_refused_with_a_line(text):
    original, rng = read_texts(text), random.Random(0)
    offsets = [match.start() for match in re.finditer(r"^|(?<!Pass:) |$", text, re.MULTILINE)]
    for insertion in INSERTIONS:
        for offset in {0, len(text), *rng.sample(offsets, min(len(offsets), 6))}:
            for separator in " \n":
                changed = separator.join([text[:offset], insertion, text[offset:]])
                is_waste_order = "bottom" in insertion and "Waste" in text  # the default order
                is_label = re.match(r" (seed 9|1000007) ", changed)
                try:
                    assert read_texts(changed) != original or is_waste_order or is_label, changed
                except PyramidError as error:
                    assert re.match(r"lines? \d", str(error)), changed


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_card_or_number_that_is_altered_changes_the_result_or_is_refused(text):
    original = read_texts(text)
    for match in re.finditer(r"\b(\d+|[2-9ATJQK][cdhs]?)\b", text):
        for replacement in {"", "xx", "5d", "8"} - {match[0]}:
            changed = text[: match.start()] + replacement + text[match.end() :]
            try:
                assert read_texts(changed) != original, changed
            except PyramidError as error:
                assert re.match(r"lines? \d", str(error)), changed


EQUIVALENTS = [
    *(
        (f"{POSITION}\n{line}", THIRD_PASS)
        for line in ("Third pass", "3rd pass", "Pass #3", "Pass - 3", "**Pass:** 3/3", "pass=3.")
    ),
    (POSITION.replace("Stock:", "Stock (pass 3):"), THIRD_PASS),
    (f"Pass 3\n{POSITION}", THIRD_PASS),
    (POSITION.replace(f": {WASTE}", f" (newest first): {BACKWARDS}"), POSITION),
    (POSITION.replace(WASTE, f"{BACKWARDS} (top first)"), POSITION),
    (POSITION.replace("Waste:", "- Waste (16 cards, top card last):"), POSITION),
    (f"Hi, I'm stuck on Friday's game.\n\n{POSITION}\n\nCan I still win? Thanks!", POSITION),
    (json.dumps(FIELDS | {"pass": 3, "rules": "classic", "id": 17}, indent=2), THIRD_PASS),
    (f'id,position,pass\n1,"{POSITION}",3', THIRD_PASS),
    (f"pass;stock;waste;pyramid\n3;{TALON};{WASTE};{' '.join(PYRAMID.split())}", THIRD_PASS),
    (f"stock,pyramid\n{STOCK},{' '.join(CARDS[:28])}", DEAL),
    (json.dumps({"pyramid": ROWS, "deck": CARDS[28:]}, indent=2), DEAL),
    (json.dumps({"layout": CARDS}), DEAL),
    (json.dumps([{"deal": DEAL}, {"seed": 21, "note": "x"}], indent=1), f"{DEAL}\n21"),
    (json.dumps([{"seed": 20}, {"seed": 21}]), "20\n21"),
    (f"Rules: classic\nPasses: 3\nDraw 1\n{DEAL}", DEAL),
    (f"deal,rules\n{DEAL},classic", DEAL),
    (f"Puzzle #2: {DEAL}\nPuzzle #B: {DEAL}\nGame # 4: {DEAL}", f"{DEAL}\n{DEAL}\n{DEAL}"),
    (f"https://example.org/1,{DEAL.replace(' ', ',')}", DEAL),
    (f"Dealt on May 5, 2024\n{DEAL}", DEAL),
    ("pysol #2\n21  # hard", "pysol:2\n21"),
    ("My 3 hard seeds\n20\n21", "20\n21"),
    ("Game 1\n3\nGame 2\n21", "3\n21"),
    ("name\tseed\nMonday\t7\nTuesday\t21", "7\n21"),
    ("pysol,note\n1,easy", "pysol:1"),
]


@pytest.mark.parametrize(("text", "plain_text"), EQUIVALENTS, ids=range(len(EQUIVALENTS)))
def test_an_unambiguous_form_reads_as_the_plain_form(text, plain_text):
    assert read_texts(text) == read_texts(plain_text)


REFUSALS = [
    *(
        (f"{POSITION}\n{line}", "line 10")
        for line in (
            *("Round 3", "Recycles left: 0", "Pass: 1 left", "Pass 2 of 5", "Runde 3", "Pass: 2.5"),
            *("last time through", "no redeals", "I just played 4c 9c", "Hand: Kc"),
        )
    ),
    (f"Round 3\n{POSITION}", "line 1"),
    (f"{POSITION}\n\nRunde 3", "line 11"),
    (POSITION.replace("Waste:", "Waste (15 cards):"), "16 cards, not 15"),
    (POSITION.replace("Waste:", "Waste (from the top):"), "line 8"),
    (POSITION.replace("7c 3c", "..."), "line 8"),
    (json.dumps(FIELDS | {"passes_left": 0}), "passes_left"),
    (json.dumps(FIELDS | {"hand": ["Kc"]}), "hand"),
    (json.dumps({"deal": DEAL, "rules": "microsoft"}), "microsoft.*classic"),
    (json.dumps({"deal": DEAL, "rules": {"passes": 1}}), "line 1: 'rules'"),
    (json.dumps({"deal": DEAL, "draw": 3}), "draw.*classic"),
    (f"{DEAL},microsoft", "microsoft.*classic"),
    (f"Deal 3 (tut)\n{DEAL}", "tut.*classic"),
    (f"Passes: 1\n{DEAL}", "Passes: 1.*classic"),
    (f"Rules: Vegas\n{DEAL}", "line 1"),
    (f"Pyramid (by suit): {DEAL}", "line 1"),
    (f"Listed from the bottom\n{DEAL}", "line 1"),
    (f"{[CARDS[start : start + 13] for start in range(0, 52, 13)]}", "13 cards, but row 1"),
    (" | ".join(map(" ".join, ROWS[::-1])) + f" | {STOCK}", "upside down"),
    ("\n".join(map(" ".join, [ROWS[0], ROWS[2], ROWS[1], *ROWS[3:], [STOCK]])), "line 2"),
    ("\n".join(f"{n}. {CARDS[n - 1]}" for n in sorted(range(1, 53), key=str)), "line 12"),
    (f"{DEAL},{DEAL}", "104 cards"),
    *(
        (f"20\n{line}\n22", "line 2")
        for line in (
            *("1000007 (hard)", "21.0", "-5", "1e6", "1,000,007", "Monday: 1000007", "Monday,7"),
            *("seed 7 (hard)", "7 hard", "2. 1000007", "30-40", "try 21 next"),
        )
    ),
    ("PySol games\n20\n21", "line 1"),
    ("seed,note\n20,a,b", "line 2"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_an_ambiguous_form_is_refused_with_its_line(text, message):
    for read in read_texts, Game.parse:
        with pytest.raises(PyramidError, match=message):
            read(text)
