"""What each ingredient of the training recipe is worth: the same budget without it.

Scores are shares of the bound on validation seeds, for the last checkpoint of each seed.
"""

import argparse
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pyramid_agents.policy.facts import MOVE_FACTS, POSITION_FACTS, rows
from pyramid_agents.policy.networks import facts
from pyramid_training import Settings, train

FORECAST = "*.due", "*chance"  # what each move is told of the timetables
PAIRINGS = "*hopeless", "*draws_needed", "pairings", "change.pairings", "*waiting"


def zero_facts(*patterns):
    """Zero the facts whose names match, in training and in play."""

    def match_names(names):
        return [any(fnmatch(name, pattern) for pattern in patterns) for name in names]

    position_columns, move_columns = match_names(POSITION_FACTS), match_names(MOVE_FACTS)

    def compute_zeroed_rows(*args):
        fact_rows = rows.compute_fact_rows(*args)
        rows.get_position_facts(fact_rows)[:, position_columns] = rows.get_move_slots(fact_rows)[
            ..., move_columns
        ] = 0
        return fact_rows

    return [patch.object(facts, "compute_fact_rows", compute_zeroed_rows)]


VARIANTS = {
    "the whole recipe": ({}, []),
    "no hopeful timetable": ({}, zero_facts("*hopeful.*", *FORECAST)),
    "neither timetable": ({}, zero_facts("*hopeful.*", "*cautious.*", *FORECAST)),
    "neither timetable, nor pairings": (
        {},
        zero_facts("*hopeful.*", "*cautious.*", *FORECAST, *PAIRINGS),
    ),
    "no look one move ahead": ({}, zero_facts("change.*")),
    "with the teacher": ({"teacher": True}, []),
}


def measure_share(settings, patches):
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        return train(settings, Path(directory, "run")).curve()[-1]["share_of_bound"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--games", type=int, default=5000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="run the variants whose name holds this")
    args = parser.parse_args()
    base = Settings(steps=args.steps, validations=1, validation_games=args.games, threads=1)
    for name, (changes, patches) in VARIANTS.items():
        if args.only in name:
            shares = [
                measure_share(
                    base.changed(changes | {"seed": seed, "device": args.device}), patches
                )
                for seed in range(args.seeds)
            ]
            print(
                f"{name:36} {np.mean(shares):6.1%}  ({min(shares):.1%} to {max(shares):.1%})",
                flush=True,
            )


if __name__ == "__main__":
    main()
