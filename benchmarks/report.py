"""The cost of a report, relative to solving the same deals and playing the same games.

A report also needs the blunders, Matplotlib's import and the page. The target is at most 5 times
as long, and under 3 MB.
"""

import tempfile
import time
from pathlib import Path

import click

from pyramid_env import VALIDATION_SEEDS
from pyramid_training import evaluate

AGENTS = ["random", "greedy", "tips"]


@click.command(help=__doc__)
@click.option("--games", default=10_000, show_default=True)
@click.option("--rules", default="classic", show_default=True)
@click.option("--jobs", default=1, show_default=True)
def main(games, rules, jobs):
    seeds = VALIDATION_SEEDS[:games]
    evaluate(AGENTS, rules, seeds[:20], jobs, blunders=True)  # loads the compiled code
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        start = time.perf_counter()
        evaluate(AGENTS, rules, seeds, jobs)
        base_seconds = time.perf_counter() - start

        start = time.perf_counter()
        evaluation = evaluate(AGENTS, rules, seeds, jobs, blunders=True)
        blunder_seconds = time.perf_counter() - start
        evaluation.save_report(path)
        total_seconds = time.perf_counter() - start

        print(f"{games:,} deals of {rules}, played by {', '.join(AGENTS)}")
        print(f"solving and playing {base_seconds:7.2f} s")
        print(
            f"with blunders       {blunder_seconds:7.2f} s {blunder_seconds / base_seconds:5.1f}x"
        )
        print(
            f"with the report     {total_seconds:7.2f} s {total_seconds / base_seconds:5.1f}x",
            end="",
        )
        print(f"  ({path.stat().st_size / 1e6:.2f} MB)")


if __name__ == "__main__":
    main()
