import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyramid_env import Card, Game, PyramidError
from pyramid_env.deal_files import read_games
from random_play import play_random_game

ROWS = """Kd
Qs Kh
2d 8d 9h
9c 3h 4h Qc
-- 2s 4s Ts Ks
-- -- -- -- -- Ad
-- -- -- -- -- -- --"""
WASTE = "Waste: 7c 3c 8h Td 2h 7s 5s Tc 3d 9d Qd 4c As 6s 4d 9s"
STOCK = "Stock: 5h 6c Ah Jc Jd Jh"
REMOVED = "Removed: 7h 2c Js 6h Kc 3s 7d 6d Qh Th 5c 5d 8s Ac 8c"
SEEN = f"{ROWS}\n{WASTE}\n{STOCK}\nPass: 1"
UNSEEN = f"{ROWS}\n{WASTE}\nStock: ?? ?? ?? ?? ?? ??\n{REMOVED}\nPass: 1"
OPENING = "\n".join(Game(1).as_text().splitlines()[:7])


def get_visible_state(game, view="open"):
    observation = {key: values.tolist() for key, values in game.observation(view).items()}
    return observation, game.legal_moves(), game.waste, game.won, game.lost, game.cleared


def test_the_waste_s_last_card_is_on_top_and_the_stock_s_first_is_next():
    game = Game.parse(SEEN)
    assert [str(move) for move in game.legal_moves()] == ["4s 9s", "draw"]
    assert (game.cleared, game.recycles_left, game.order_known) == (13, 2, True)
    game.draw()
    assert str(game.waste[0]) == "5h"
    game.restart()
    assert get_visible_state(game) == get_visible_state(Game.parse(SEEN))


def test_any_position_of_any_game_is_read_back_as_it_was_written():
    for seed in range(40):
        games = [game.copy() for game in play_random_game(seed)]
        for game in [*games[:: len(games) // 8 + 1], games[-1]]:
            assert get_visible_state(Game.parse(game.as_text(), game.rules)) == get_visible_state(
                game
            )
            masked = Game.parse(game.as_text(hide_unseen=True), game.rules)
            assert get_visible_state(masked, "memory") == get_visible_state(game, "memory")
            assert masked.order_known == (not game.observation()["unseen"].any())


SPELLINGS = {
    "one line": SEEN.replace("\n", " "),
    "double spacing": SEEN.replace("\n", "\r\n\r\n"),
    "upper case": SEEN.upper(),
    "commas": SEEN.replace(" ", ","),
    "a spreadsheet": "\n".join(f"{line};;" for line in re.sub(":? ", ";", SEEN).splitlines()),
    "long dashes": SEEN.replace("--", "\u2014"),
    "the piles in another order": f"{STOCK}\n{WASTE}\nPyramid:\n{ROWS}\n{REMOVED}\nPass 1 of 3",
    "labels on their own lines": SEEN.replace("e: ", "e pile\n").replace("k: ", "k:\n"),
    "a wrapped waste": SEEN.replace("Tc ", "Tc\n"),
    "no pass": SEEN.removesuffix("Pass: 1"),
    "titles and remarks": f"Tuesday's game\n{SEEN}  # of 3",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_position_reads_the_same_however_it_is_typed(text):
    assert get_visible_state(Game.parse(text)) == get_visible_state(Game.parse(SEEN))
    games = read_games(io.StringIO(f"{text}\n\n{UNSEEN}\n{text}\n\n{Game(1).deal}\n"))
    texts = [Game.parse(text).as_text() for text in (SEEN, UNSEEN, SEEN, "1")]
    assert [game.as_text() for game in games] == texts


@pytest.mark.parametrize("text", [SEEN, UNSEEN])
def test_a_position_may_have_no_suits(text):
    bare = re.sub(r"\b([2-9ATJQK])[cdhs]\b", r"\1", text)
    assert (
        get_visible_state(Game.parse(bare), "memory")[0]
        == get_visible_state(Game.parse(text), "memory")[0]
    )


def test_a_pass_may_follow_a_whole_deck():
    text = Game(1).as_text().replace("Waste:\n", "").replace("Removed:\nPass: 1", "Pass: 3")
    assert [game.recycles_left for game in read_games(io.StringIO(text))] == [0]


def test_a_pyramid_alone_is_an_opening_with_its_stock_unseen():
    game = Game.parse(OPENING)
    assert (
        get_visible_state(game, "memory") == get_visible_state(Game(1), "memory")
        and not game.order_known
    )
    assert game.resampled(0).order_known
    with pytest.raises(PyramidError, match=r"28 cards.*pyramid advise"):
        list(read_games(io.StringIO(OPENING)))


def test_unseen_cards_are_turned_up_one_at_a_time():
    game = Game.parse(UNSEEN)
    game.turn_up(Card.parse("Jd"))
    assert "Stock: Jd ?? ?? ?? ?? ??\n" in game.as_text()
    assert {str(game.resampled(seed).stock[0]) for seed in range(5)} == {"Jd"}
    with pytest.raises(PyramidError, match="not among the unseen cards: Ah 5h 6c Jc Jh"):
        game.turn_up(Card.parse("Jd"))


def test_typed_stock_cards_stay_known_after_the_last_unseen_card_is_named():
    game = Game.parse(UNSEEN.replace("?? ?? ?? ?? ?? ??", "?? 6c Ah Jc Jd Jh"))
    game.draw()
    game.turn_up("5h")
    assert game.hidden == game.resampled(0).hidden == 0
    assert "Stock: 6c Ah Jc Jd Jh\n" in game.as_text(hide_unseen=True)


@pytest.mark.parametrize("rules", ["classic,passes=1", "microsoft", "tut"])
def test_nothing_depends_on_the_arbitrary_order_of_cards_that_are_not_named(rules):
    game, other = Game.parse(OPENING, rules), Game.parse(OPENING, rules)
    shuffled = game.resampled(1)
    other.deal, other.board = shuffled.deal, shuffled.board

    def describe_game(game):
        piles = game.waste, game.stock, game.playable
        return game.as_text(), repr(game), piles, game.legal_moves(), game.lost, game.over

    for _ in range(24 // game.rules.draw):
        game.draw(), other.draw()
        assert describe_game(game) == describe_game(other)
        assert game.as_text().count("??") == 24
    assert game._repr_png_() == other._repr_png_()
    assert game.action_mask().tolist() == other.action_mask().tolist()
    with pytest.raises(PyramidError, match=r"still \?\?.*turn_up"):
        game.observation()


UNREACHABLE = [
    (SEEN.replace("Jh", "Kd"), "classic", r"Kd twice \(lines 1, 9\)"),
    (SEEN.replace(" Jh", ""), "classic", "make pairs of 13.*2c, Jh, Js"),
    (SEEN.replace("Qs Kh", "Qs --"), "classic", "8d, 9h would cover a --"),
    (SEEN.replace("-- 2s", "2s"), "classic", "row 5 of 7 takes 5.*with --"),
    (SEEN.replace("Pass: 1", "Pass: 4"), "classic", "no pass 4"),
    (SEEN.replace("Pass: 1", "Pass: 0"), "relaxed", "no pass 0"),
    (SEEN.replace("Pass: 1", "Pass: two"), "classic", "line 10: 'Pass'"),
    (SEEN.replace("Pass: 1", "Redeals: 1"), "classic", "line 10: 'Redeals'"),
    (SEEN.replace("Jh", "Jh 7h 6h 7d 6d"), "classic", "hold 26 cards, and only 24"),
    (SEEN.replace("9s\nStock:", "\nStock: 9s"), "tut", "turns 3 cards.*7 in the stock"),
    (SEEN.replace("Waste", "Rebut"), "classic", "line 8: 'Rebut'"),
    (SEEN.replace("7c 3c", "7c 3x"), "classic", "line 8: '3x' is not a card"),
    (f"{SEEN[:-8]}\n{REMOVED[:-3]}", "classic", "lacks 8c"),
    (SEEN, "pair10", "target=10 has no Kd"),
    (UNSEEN.replace(REMOVED, ""), "classic", "add a line Removed:"),
    (UNSEEN.replace("?? ", "", 1), "classic", r"5 \?\?, but 6 cards are not named: Ah, 5h"),
    (UNSEEN.replace("Pass: 1", "Pass: 2"), "classic", "every card has been seen"),
    (UNSEEN.replace("7c", "??"), "classic", "only the stock has those"),
    (UNSEEN, "microsoft", "top card is face up"),
]


@pytest.mark.parametrize(("text", "rules", "message"), UNREACHABLE, ids=range(len(UNREACHABLE)))
def test_a_position_that_no_game_could_reach_is_refused_with_its_cause(text, rules, message):
    with pytest.raises(PyramidError, match=message):
        Game.parse(text, rules)


def format_position_without(removed, rows):
    deck = [
        str(card) for card in Game(0).deal.cards if str(card) not in f"{removed} {rows}".split()
    ]
    return f"{rows}\nStock: {' '.join(deck)}\nPass: 2"


def test_two_talon_cards_can_have_paired_only_where_the_stock_plays():
    text = format_position_without("6c 7c", "Ac\n2c 3c")
    assert Game.parse(text, "microsoft,rows=2").cleared == 0
    with pytest.raises(PyramidError, match=r"each pair takes a pyramid card.*6c, 7c"):
        Game.parse(text, "rows=2")


def test_a_card_can_have_paired_with_its_cover_only_under_overlap():
    text = format_position_without("6c 7c 6d 7d 6h 7h", "Ac\n-- 2c\n-- -- 3c\n-- -- -- 4c")
    assert Game.parse(text, "rows=4,overlap=true").cleared == 6
    with pytest.raises(PyramidError, match="lay under all the others"):
        Game.parse(text, "rows=4")


FRAGMENTS = [
    "\n",
    "\n\n",
    " ",
    ",",
    "--",
    "??",
    "Waste:",
    "Stock:",
    "Pass: 2",
    "Deck",
    "7",
    "Kd",
    "{",
]


@settings(max_examples=200)
@given(
    st.sampled_from([SEEN, UNSEEN, OPENING, ""]),
    st.lists(
        st.tuples(st.integers(0, 250), st.integers(0, 9), st.sampled_from(FRAGMENTS)), max_size=4
    ),
)
def test_a_damaged_position_gives_a_playable_game_or_our_own_error(text, edits):
    for at, length, fragment in edits:
        text = text[:at] + fragment + text[at + length :]
    try:
        game = Game.parse(text)
    except PyramidError as error:
        assert 0 < len(str(error)) < 1000
    else:
        assert get_visible_state(Game.parse(game.as_text()), "memory") == get_visible_state(
            game, "memory"
        )
