"""The solver against answers that it did not compute."""

import csv
import os
from functools import cache
from pathlib import Path

import gymnasium as gym
import pytest

from plain_model import replay_game
from pyramid_env import Rules
from pyramid_env.cards import RANKS
from pyramid_env.solver import solve


def read_table(name, *columns):
    """For each rule set in a file of answers, its rows' cards and `columns`."""
    by_rules = {}
    with (Path(__file__).parents[2] / "data" / name).open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            options = {name: type(value)(int(row[name])) for name, value in vars(Rules()).items()}
            rules = Rules(**options | {"passes": options["passes"] or None})
            by_rules.setdefault(str(rules), []).append([row[name] for name in ["cards", *columns]])
    return by_rules


@cache
def read_answers():
    """For each rule set, its rows of (cards, shortest win or 0, most cleared)."""
    by_rules = read_table("answers.tsv", "shortest", "most_cleared").items()
    return {rules: [(cards, *map(int, rest)) for cards, *rest in rows] for rules, rows in by_rules}


CHALLENGES = read_table("challenges.tsv", "score", "ranks")


def play_solution(env, solution):
    """The last `info` of playing the solution's line in the environment."""
    _, info = env.reset(options={"deal": solution.deal})
    for action in solution.actions:
        assert info["action_mask"][action]
        *_, info = env.step(action)
    return info


@pytest.mark.parametrize("rules", read_answers())
def test_verdicts_agree_with_brute_force_and_their_lines_win_in_the_environment(rules):
    env = gym.make("Pyramid-v0", rules=rules)
    for cards, shortest, _ in read_answers()[rules]:
        solution = solve(cards, rules)
        assert solution.winnable == (shortest > 0)
        assert play_solution(env, solution)["is_success"] if shortest else solution.moves == []


@pytest.mark.parametrize("rules", read_answers())
def test_shortest_wins_agree_with_brute_force(rules):
    env = gym.make("Pyramid-v0", rules=rules)
    for cards, shortest, _ in read_answers()[rules]:
        solution = solve(cards, rules, "shortest")
        assert len(solution.moves) == shortest
        assert (
            play_solution(env, solution)["is_success"] if shortest else solution.winnable is False
        )


@pytest.mark.parametrize("rules", read_answers())
def test_most_cards_agree_with_brute_force(rules):
    for cards, shortest, most_cleared in read_answers()[rules]:
        solution = solve(cards, rules, "most-cards")
        game = solution.start.copy()
        for move in solution.moves:
            game.play(move)
        assert (solution.winnable, solution.cleared, game.cleared) == (
            shortest > 0,
            most_cleared,
            most_cleared,
        )


@pytest.mark.parametrize("rules", CHALLENGES)
def test_challenges_agree_with_brute_force(rules):
    for cards, score, ranks in CHALLENGES[rules]:
        for rank, expected in enumerate([score, *ranks.split()]):
            solution = solve(cards, rules, f"rank={RANKS[rank - 1]}" if rank else "score")
            end = replay_game(solution.start).after(solution.actions)
            actual = end.removed(rank) if rank else end.score
            assert f"{actual}:{len(solution.actions)}" == expected
            assert (solution.removed if rank else solution.score) == actual


@pytest.mark.slow
def test_shortest_wins_agree_with_the_published_decks():
    if "PYRAMID_REFERENCE" not in os.environ:
        pytest.skip("set PYRAMID_REFERENCE to the directory that holds published-decks.txt")
    directory, env = Path(os.environ["PYRAMID_REFERENCE"]), gym.make("PyramidMicrosoft-v0")
    decks = (directory / "published-decks.txt").read_text().splitlines()
    lengths = list(map(int, (directory / "published-lengths.txt").read_text().split()))
    assert len(decks) == 1000
    for deck, length in zip(decks, lengths, strict=True):
        any_win, shortest_win = solve(deck, "microsoft"), solve(deck, "microsoft", "shortest")
        assert (any_win.winnable, len(shortest_win.moves)) == (length > 0, length)
        assert not length or (
            play_solution(env, any_win)["is_success"]
            and play_solution(env, shortest_win)["is_success"]
        )
