import numpy as np
import pytest

from pyramid_agents import chances, make_agent, play_game
from pyramid_agents.playing import rewind_game
from pyramid_env import VALIDATION_SEEDS
from pyramid_training import evaluate
from pyramid_training.evaluation.blunders import FAULTS

SEEDS = VALIDATION_SEEDS[:400]
SMALL = "relaxed,target=10,passes=1"  # so few cards that chances are often exact


@pytest.fixture(scope="module")
def result():
    return evaluate("tips", SMALL, SEEDS, 1, blunders=True, bets=1000)


def test_a_sound_bet_is_never_bad_play_and_a_worse_one_is_never_bad_luck(result):
    seen = set()
    for seed, row in zip(SEEDS, result["tips"].blunders.table, strict=True):
        if row["move"] >= 0:
            game = play_game(make_agent("tips", SMALL), seed, SMALL)
            estimates = chances(rewind_game(game, row["move"]), effort=600)
            if estimates.exact:
                is_sound = estimates[game.moves[row["move"]]] == pytest.approx(
                    estimates[estimates.best]
                )
                assert FAULTS[row["fault"]] == ("bad luck" if is_sound else "bad play")
                seen.add(FAULTS[row["fault"]])
    assert seen == {"bad luck", "bad play"}
    assert result["tips"].blunders.by_fault["not weighed"] == 0


def test_only_the_first_bets_are_weighed_and_the_same_way_for_any_workers(result):
    few = evaluate("tips", SMALL, SEEDS, 2, blunders=True, bets=3, batch_size=7)["tips"].blunders
    weighed = few.table["fault"] != FAULTS.index("not weighed")
    assert np.array_equal(few.table[weighed], result["tips"].blunders.table[weighed])
    assert few.by_fault["not weighed"] == len(result["tips"].blunders.bets) - 3 > 0


def test_with_every_card_in_view_no_loss_is_bad_luck():
    losses = evaluate("greedy", SMALL, SEEDS, 1, view="open", blunders=True)["greedy"].blunders
    assert losses.by_fault["bad play"] == len(losses.losses) > 0
