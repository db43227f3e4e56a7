import random
import re
from pathlib import Path

import pytest

from pyramid_agents import chances, make_agent, play_game
from pyramid_agents.playing import rewind_game
from pyramid_agents.session import Session
from pyramid_env import PRESETS, Card, Deal, Game, PyramidError
from pyramid_env.render.picture import Mark
from pyramid_env.solver import solve
from pyramid_env.solver.search.searcher import get_thread_searcher

# Its bottom row is 8♥ 6♣ 8♦ J♠ 10♦ 2♠ 4♥. Greedy play loses it at move 14.
SEED = 1_000_006
LOCKED = 1_000_000  # its 5♠ lies on top of every 8
BLUNDER = "Move 14 (5♠ + 8♥) lost the game: 5♠ + 8♦ or draw would have won."
FAULTS = Path(__file__).parents[1] / "data" / "faults"
ONE_SHUFFLE = "For this one shuffle of the unseen cards: "


def click_cards(session, *cards):
    return [session.handle_click(Card.parse(card)) for card in cards][-1]


def play_greedy_session():
    session = Session(SEED)
    replies = [
        session.handle_text(str(move)) for move in play_game(make_agent("greedy"), SEED).moves
    ]
    return session, replies[-1]


@pytest.mark.parametrize("text", ["js 2s", "2 J", " J♠ + 2♠ ", "2S,js"])
def test_a_pair_can_be_typed_in_many_ways(text):
    session = Session(SEED)
    session.handle_text(text)
    assert [move.name for move in session.game.moves] == ["2♠ + J♠"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("ks", "The K♠ is still covered by the 3♠ and the Q♠."),
        ("8h 6c", "8♥ and 6♣ add up to 14, not 13."),
        ("undo", "There is no move to undo."),
        ("8h 5s", "The 5♠ is in the stock."),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(text, reason):
    session = Session(SEED)
    assert session.handle_text(text).text == reason
    assert session.game.moves == []


def test_two_clicks_remove_a_pair_and_a_second_click_deselects_a_card():
    session = Session(SEED)
    assert click_cards(session, "js").marks == {Card.parse("js"): Mark("chosen")}
    assert not click_cards(session, "js").marks
    assert click_cards(session, "8h", "js").text == "8♥ and J♠ add up to 19, not 13."
    click_cards(session, "2s")
    assert [move.name for move in session.game.moves] == ["2♠ + J♠"]


def test_a_selected_card_is_deselected_by_any_command():
    session = Session(SEED)
    click_cards(session, "js")
    session.handle_text("draw")
    click_cards(session, "2s")
    assert session.game.cleared == 0


@pytest.mark.parametrize("rules", [*PRESETS, "tut,rows=4,target=12"])
def test_a_winning_line_can_be_clicked_under_any_rules_in_either_order(rules):
    solutions = (solve(seed, rules) for seed in range(1_000_000, 1_001_000))
    solution = next(solution for solution in solutions if solution.winnable)
    for order in (1, -1):
        session = Session(solution.deal, rules)
        for move in solution.moves:
            reply = (
                click_cards(session, *map(str, move.cards[::order]))
                if move.cards
                else session.draw()
            )
        assert reply.text == f"You won, in {len(solution.moves)} moves."


def test_a_hint_is_a_legal_move_that_the_order_of_the_stock_does_not_change():
    cards = Deal.from_seed(SEED).cards
    hints = [Session(Deal(cards[:28] + stock)).hint() for stock in (cards[28:], cards[:27:-1])]
    assert hints[0] == hints[1]
    assert re.fullmatch(r"Hint: (2♠ \+ J♠|draw)\. Chance of winning: about \d+% .*", hints[0].text)


@pytest.mark.parametrize("rules", ["relaxed", "tut", "clear-all"])
def test_following_the_hints_ends_a_game(rules):
    session = Session(SEED, rules)
    while not session.game.over:
        assert len(session.game.moves) < 300
        forced = session.game.legal_moves()[0] if len(session.game.legal_moves()) == 1 else None
        session.play(str(forced or " ".join(map(str, session.hint().marks))))


def test_a_lost_game_ends_with_the_move_that_lost_it():
    session, reply = play_greedy_session()
    assert session.game.lost
    assert reply.text == f"Out of moves. {BLUNDER}"


def test_back_returns_to_the_last_position_that_could_be_won():
    session, _ = play_greedy_session()
    session.handle_text("back")
    assert len(session.game.moves) == 13
    assert session.handle_text("?").text == "This game can still be won."
    session.handle_text("5s 8h")
    assert session.handle_text("check").text == f"This game can no longer be won. {BLUNDER}"


def test_a_deal_that_was_never_winnable_blames_no_move_and_marks_the_locked_cards():
    session = Session(LOCKED)
    session.draw()
    reply = session.handle_text("c")
    assert "No play could have won this deal. The 5♠ needs an 8" in reply.text
    assert {card.name for card in reply.marks} == {"5♠", "8♣", "8♦", "8♥", "8♠"}
    session.handle_text("back")
    assert len(session.game.moves) == 1


def test_restart_keeps_the_deal_and_new_changes_it():
    session, _ = play_greedy_session()
    session.handle_text("restart")
    assert (session.game.deal.seed, session.game.moves) == (SEED, [])
    session.handle_text("new")
    assert session.game.deal.seed != SEED


def test_on_request_every_deal_is_winnable():
    session = Session(rules="classic,passes=2", winnable_only=True)
    for _ in range(12):
        assert solve(session.game).winnable
        session.new()


def test_on_request_a_given_deal_that_is_lost_is_refused_with_the_reason():
    with pytest.raises(PyramidError, match="5♠ needs an 8"):
        Session(LOCKED, winnable_only=True)


def test_rules_with_hardly_a_winnable_deal_give_an_error_and_not_a_hang():
    with pytest.raises(PyramidError, match="no winnable deal"):
        Session(rules="classic,clear_all=true,rows=2", winnable_only=True)


@pytest.mark.parametrize(
    "commands", [["new"], ["restart"], ["back"], ["new", "draw", "restart", "new"]]
)
def test_undo_takes_back_a_new_deal_a_restart_or_a_jump(commands):
    session, _ = play_greedy_session()
    moves = session.game.moves[:]
    for command in [*commands, *["undo"] * len(commands)]:
        session.handle_text(command)
    assert (session.game.deal.seed, session.game.moves) == (SEED, moves)
    assert session.handle_text("undo").text == f"Took back {moves[-1].name}."


@pytest.mark.parametrize("hide_unseen", [False, True])
def test_a_typed_position_is_played_from_where_it_stands(hide_unseen):
    game = rewind_game(play_greedy_session()[0].game, 14)
    session = Session(game.as_text(hide_unseen))
    assert session.get_greeting().text.startswith("Your position")
    session.handle_text("draw")
    session.handle_text("restart")
    assert (session.game.pyramid, session.game.waste) == (game.pyramid, game.waste)
    assert sorted(session.game.stock) == sorted(game.stock)
    expected = (
        "For this one shuffle" if hide_unseen else "No play could have won from that position"
    )
    assert expected in session.check().text


def test_a_pysol_number_is_a_deal():
    assert [str(card) for card in Session("pysol:1").game.deal.cards[:3]] == ["Jd", "2d", "9h"]


def format_expected_hint(game):
    advice = chances(game)
    return f"Hint: {advice.best.name}. Chance of winning: {advice.format_chance(advice.best)}."


def test_a_certain_win_is_hinted_as_certain():
    session = Session((FAULTS / "certain_win.txt").read_text())
    assert session.hint().text == "Hint: draw. Chance of winning: 100%."


@pytest.mark.parametrize(
    ("rules", "max_unseen"),
    [("classic", 24), ("microsoft", 24), ("strict", 8), ("tut", 8), ("clear-all", 8)],
)
def test_a_hint_equals_the_advice_and_is_exact_with_eight_unseen_cards(rules, max_unseen):
    game, exact_count = play_game(make_agent("tips", rules), SEED, rules), 0
    while game.moves:
        game.undo()
        if 0 < (unseen_count := game.hidden.bit_count()) <= max_unseen:
            text = Session(game).hint().text
            assert text == format_expected_hint(game)
            assert unseen_count > 8 or "about" not in text
            exact_count += unseen_count <= 8
    assert exact_count


@pytest.mark.parametrize("rules", ["strict", "tut", "clear-all", "tut,clear_all=true,passes=9"])
def test_a_hint_under_slow_rules_takes_a_quarter_of_the_default_search_steps(rules):
    search = get_thread_searcher().search
    for seed in range(1_000_000, 1_000_006):
        session, first_step = Session(seed, rules), int(search["steps"])
        session.hint()
        assert search["steps"] - first_step < 500_000


def test_hints_use_the_stock_cards_that_were_typed_beside_unknown_ones():
    session = Session((FAULTS / "partly_known_stock.txt").read_text(), "classic,passes=1")
    while not session.game.over:
        hint = session.hint()
        assert hint.text.endswith("Chance of winning: 100%.")
        session.play(" ".join(map(str, hint.marks)))
    assert session.game.won


def test_every_verdict_on_a_position_with_unknown_cards_says_that_it_is_for_one_shuffle():
    random.seed(0)
    opening, verdicts = Game(SEED, "classic,passes=1").as_text(hide_unseen=True), set()
    for _ in range(10):
        session = Session(opening, "classic,passes=1")
        chance = session.hint().text.partition("winning: ")[2]
        assert session.check().text.endswith(
            f"Over all shuffles, your chance from here is {chance}"
        )
        replies = [session.check(), session.back()]
        while not session.game.over:
            reply = (
                session.draw()
                if session.game.stock
                else session.play(session.game.legal_moves()[0])
            )
        replies += [reply, session.back()]
        assert all(
            reply.text.startswith(ONE_SHUFFLE) for reply in replies if "You won" not in reply.text
        )
        verdicts |= set(re.findall("still be won|lost the game|No play", str(replies)))
    assert len(verdicts) == 3
    session.new()
    assert "shuffle" not in session.check().text
    session.undo()
    assert session.check().text.startswith(ONE_SHUFFLE)


def test_winnable_only_promises_a_win_for_the_shuffle_and_not_for_the_position():
    session = Session(Game(SEED).as_text(hide_unseen=True), winnable_only=True)
    assert session.get_greeting().text.endswith("This shuffle can be won.")
