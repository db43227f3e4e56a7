import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from pyramid_agents import GreedyAgent, TipsAgent, make_agent, play_game
from pyramid_agents.habits import habits
from pyramid_agents.review import Review
from pyramid_agents.widgets import PlayWidget, ReplayWidget
from pyramid_env import Card, Game, PyramidError
from pyramid_env.render.picture import Mark, encode_png, picture
from pyramid_env.render.sprites import TONES
from pyramid_env.solver import solve

SEED, LOCKED = 1_000_006, 1_000_000
RUN = str(Path(__file__).parents[1] / "data" / "run-format-1")


class UniformPolicy(GreedyAgent):
    """A policy that rates every legal move alike."""

    def assess(self, observations, masks):
        return masks / masks.sum(axis=1, keepdims=True), np.full(len(masks), 0.25)


def extract_png(html):
    return base64.b64decode(re.search('base64,([^"]+)', html)[1])


def test_moves_are_winnable_up_to_the_blunder_and_lost_after_it():
    review = Review("greedy", SEED)
    assert [step.verdict for step in review.steps] == ["winnable"] * 13 + ["blunder"] + [
        "lost"
    ] * 38


def test_the_solver_plays_a_shortest_win_or_clears_the_most_cards():
    won, lost = Review("solver", SEED), Review("solver", LOCKED)
    assert won.summary == f"Won in {len(solve(SEED, goal='shortest').moves)} moves."
    assert lost.game.cleared == solve(LOCKED, goal="most-cards").cleared > 0
    assert lost.summary.startswith("No play could have won this deal. The 5♠ needs an 8")


def test_an_agent_that_only_draws_is_stopped_and_not_blamed_for_a_blunder():
    review = Review(lambda observations, masks: np.full(len(masks), 45), SEED, "relaxed")
    assert review.summary == "Stopped after 1000 moves, while the game could still be won."


def test_a_card_shows_the_summed_probability_of_the_moves_that_remove_it():
    review = Review(UniformPolicy(), SEED)
    step = review.steps[13]
    assert [move.name for move in step.probabilities] == ["5♠ + 8♥", "5♠ + 8♦", "draw"]
    marks = {
        Card.parse("5s"): Mark("bad", "67%"),
        Card.parse("8h"): Mark("bad", "33%"),
        Card.parse("8d"): Mark("good", "33%"),
        "draw": Mark("info", "33%"),
    }
    caption = "Move 14: 5♠ + 8♥ loses the game, and 5♠ + 8♦ would have won"
    assert review.picture(13) == picture(step.before, marks, caption)
    assert extract_png(review._repr_html_()) == encode_png(review.picture(13))


def test_a_gif_has_a_frame_for_each_move_and_pauses_on_the_blunder(tmp_path):
    Review("greedy", SEED).save_gif(tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 53
        gif.seek(13)
        assert gif.info["duration"] == 3000
        colours = np.asarray(gif.convert("RGB"), int)
    for tone in ("good", "bad"):  # though only this frame has them
        assert np.abs(colours - ImageColor.getrgb(TONES[tone][0])).sum(axis=2).min() < 20


def test_the_replay_widget_gives_the_policys_view_and_stays_within_the_game():
    widget = ReplayWidget(UniformPolicy(), SEED)
    assert widget.view["message"] == (
        "Solver: 5♠ + 8♥ loses the game. Winning moves: 5♠ + 8♦, draw.\n"
        "Policy: 5♠ + 8♥ 33%, 5♠ + 8♦ 33%, draw 33%. It puts its chance of winning at 25%."
    )
    for commands, index in [(["start", "previous"], 0), (["end", "next"], 52), (["blunder"], 13)]:
        for command in commands:
            widget.handle_command(command)
        assert widget.index == index
    with pytest.raises(PyramidError, match="from 0 to 52"):
        widget.go_to(53)


def test_the_play_widget_sends_the_page_no_face_down_card():
    widget = PlayWidget(SEED)
    sent = str({key: value for key, value in widget.view.items() if key != "image"})
    assert all(card.name in sent for card in widget.game.deal.cards[:28])
    assert not any(card.name in sent for card in widget.game.stock)


def test_a_replay_loads_a_run_by_its_directory_and_counts_its_forced_moves():
    review = ReplayWidget(RUN, 1).review
    assert review.setting == ("memory", True)
    assert review.game.moves == play_game(make_agent(RUN), 1).moves
    assert review.game.over and len(review.steps) == len(review.game.moves)
    for step in review.steps:
        kinds = [move.kind for move in step.before.legal_moves()]
        assert (step.value is None) == (len(kinds) == 1 or "king" in kinds)
        assert (
            step.value is None or max(step.probabilities, key=step.probabilities.get) == step.move
        )


def test_an_agent_that_plays_masked_actions_can_be_reviewed():
    review = Review(lambda observations, masks: masks.argmin(axis=1), SEED)
    assert review.summary.startswith("Stopped after 0 moves and 1,000 masked actions")


def test_a_solution_shows_its_steps_and_a_lost_one_its_reason():
    html = solve(SEED)._repr_html_().replace("\xa0", " ")
    assert all(move.name in html for move in solve(SEED).moves)
    assert Image.open(io.BytesIO(extract_png(html))).size == (640, 512)
    assert "The 5♠ needs an 8" in solve(LOCKED)._repr_html_()


def test_an_agent_has_the_habits_that_it_was_given():
    counts = habits(TipsAgent(without="partners"), range(1_000_000, 1_000_100))
    assert counts["partners"].ignores == sum(counts["partners"]) > 0
    for habit in habits(TipsAgent(), range(1_000_000, 1_000_100)).values():
        assert habit.follows == sum(habit)


class CountingPolicy:
    """Counts its decisions, and gives the count as its value. Every third action is masked."""

    auto_play = True

    def begin(self, count):
        self.moves_by_call = []

    def assess(self, observations, masks, games):
        return masks / masks.sum(), np.array([len(self.moves_by_call)])

    def __call__(self, observations, masks, games):
        actions = masks.argmax(axis=1) if len(self.moves_by_call) % 3 else masks.argmin(axis=1)
        self.moves_by_call.append(actions[0])
        return actions


def test_each_decision_gets_the_assessment_made_just_before_it_despite_forced_and_masked_moves():
    review = Review(agent := CountingPolicy(), SEED)
    decisions = [(step.value, step.move.action) for step in review.steps if step.value is not None]
    assert decisions == [call for call in enumerate(agent.moves_by_call) if call[0] % 3]
    assert 5 < len(decisions) < len(review.steps)


def test_a_forced_move_s_bar_repeats_the_chance_of_the_previous_decision():
    heights = [bar["value"] for bar in ReplayWidget(CountingPolicy(), SEED).view["timeline"]]
    assert heights == sorted(heights) and len(set(heights)) < len(heights)


@pytest.mark.parametrize(
    ("widget", "arguments", "message"),
    [
        (ReplayWidget, [7], "agent must be .* not 7. The deal comes second"),
        (ReplayWidget, [7, "tips"], "agent must be .* not 7"),
        (ReplayWidget, [None], "agent must be .* not None"),
        (ReplayWidget, [GreedyAgent, 7], "an agent instance"),
        (ReplayWidget, ["tip", 7], "'tip'"),
        (ReplayWidget, ["tips", 7.5], "7.5"),
        (ReplayWidget, [Game(7), 8], "omit deal"),
        (ReplayWidget, [Game(7), None, "tut"], "rules=tut"),
        (ReplayWidget, [Game.parse(Game(7).as_text(hide_unseen=True))], r"\?\?"),
        (PlayWidget, ["tips"], "found no cards"),
        (PlayWidget, [7, 7], "rules"),
        (PlayWidget, [7, "classic", "no"], "winnable_only"),
    ],
)
def test_a_widget_names_its_invalid_argument(widget, arguments, message):
    with pytest.raises(PyramidError, match=message):
        widget(*arguments)
