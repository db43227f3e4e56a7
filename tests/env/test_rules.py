import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyramid_env import PRESETS, PyramidError, Rules


def test_the_presets_are_the_documented_ones():
    assert {name: dataclasses.astuple(rules) for name, rules in PRESETS.items()} == {
        "classic": (3, False, False, False, 1, 13, 7),
        "relaxed": (None, True, False, False, 1, 13, 7),
        "microsoft": (3, True, False, False, 1, 13, 7),
        "clear-all": (None, True, True, False, 1, 13, 7),
        "pair10": (None, True, False, False, 1, 10, 7),
        "strict": (1, True, True, False, 1, 13, 7),
        "tut": (None, False, False, True, 3, 13, 7),
    }
    assert [str(rules) for rules in PRESETS.values()] == list(PRESETS)


def test_every_combination_reads_back_from_its_spelling():
    either = (False, True)
    options = [None, *range(1, 10)], either, either, either, range(1, 4), range(10, 14), (2, 7)
    for values in itertools.product(*options):
        assert Rules.parse(str(Rules(*values))) == Rules(*values)


@pytest.mark.parametrize(
    "text",
    [
        "relaxed,rows=6,overlap=true",
        " Relaxed , ROWS = 6, overlap=True, ",
        "passes=unlimited,stock-playable=true,overlap=true,rows=6",
        "tut,draw=1,stock_playable=true,rows=6",
    ],
)
def test_spellings_of_one_rule_set_agree(text):
    assert str(Rules.parse(text)) == "relaxed,overlap=true,rows=6"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "unknown preset '': choose from classic, relaxed"),
        ("klondike", "unknown preset 'klondike'"),
        ("classic,relaxed", "name=value"),
        ("classic,colour=red", "unknown rule 'colour': choose from passes"),
        ("rows=8", "rows must be an integer from 2 to 7, not 8"),
        ("rows=-1", "from 2 to 7"),
        ("rows=true", "from 2 to 7"),
        ("passes=0", "unlimited.* from 1 to 9"),
        ("draw=unlimited", "draw must be an integer from 1 to 3"),
        ("overlap=maybe", "overlap must be true or false"),
        ("rows=5,rows=6", "given twice"),
        ("classic," * 10_000, "short text"),
        (None, "short text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(PyramidError, match=message):
        Rules.parse(text)


@pytest.mark.parametrize(
    "options", [{"rows": 7.0}, {"draw": True}, {"target": 14}, {"overlap": 1}, {"rows": None}]
)
def test_bad_values_are_refused_by_name(options):
    with pytest.raises(PyramidError, match=next(iter(options))):
        Rules(**options)


def test_unlimited_passes_can_be_given_in_words():
    assert Rules(passes="unlimited") == Rules(passes=None)


def test_rules_are_frozen_and_hold_plain_values():
    rules = Rules(rows=np.int8(5), overlap=np.True_)
    assert (type(rules.rows), type(rules.overlap)) == (int, bool)
    with pytest.raises(dataclasses.FrozenInstanceError):
        rules.rows = 6


WORDS = [*PRESETS, *vars(Rules()), "true", "false", "unlimited", ",", ",", "=", "=", " ", "2", "²"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3) | st.integers().map(str)))
def test_any_text_gives_rules_or_our_own_error(words):
    try:
        rules = Rules.parse("".join(words))
    except PyramidError as error:
        assert len(str(error)) < 300
    else:
        assert Rules.parse(str(rules)) == rules
