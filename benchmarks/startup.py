"""Start-up time of the command, beside that of importing the libraries it depends on."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import click

from pyramid_env import Deal
from pyramid_env.solver import explain

PYRAMID = [sys.executable, "-m", "pyramid_cli"]


def time_command(command, **variables):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return time.perf_counter() - start


def find_first_deal(cause):
    """The first deal that is lost for `cause`; for None, the first that can be won."""
    deals = map(Deal.from_seed, range(10_000))
    return str(next(deal for deal in deals if getattr(explain(deal), "cause", None) == cause))


@click.command(help=__doc__)
@click.option("--rounds", default=9, show_default=True)
@click.option("--cold/--no-cold", default=True, help="Also time a first run, which compiles.")
def main(rounds, cold):
    winnable_deal, lost_deal = find_first_deal(None), find_first_deal("order")
    commands = {
        "import numba, gymnasium": [sys.executable, "-c", "import numba, gymnasium"],
        "import pyramid_env": [sys.executable, "-c", "import pyramid_env"],
        "pyramid --help": [*PYRAMID, "--help"],
        "pyramid solve, a win": [*PYRAMID, "solve", winnable_deal],
        "pyramid solve, a win, --json": [*PYRAMID, "solve", winnable_deal, "--json"],
        "pyramid solve, a loss explained": [*PYRAMID, "solve", lost_deal],
    }
    # Interleaved, so that noise affects all equally. The first round fills the caches.
    times = [[time_command(command) for command in commands.values()] for _ in range(rounds + 1)]
    medians = [statistics.median(column) for column in zip(*times[1:], strict=True)]
    print(f"Median seconds of {rounds} runs, and the ratio to the first line")
    for name, median in zip(commands, medians, strict=True):
        print(f"  {name:32} {median:6.3f} {median / medians[0]:5.2f}")
    if cold:
        with tempfile.TemporaryDirectory() as cache_directory:
            solve_seconds = time_command(
                [*PYRAMID, "solve", winnable_deal, "--json"], NUMBA_CACHE_DIR=cache_directory
            )
            explain_seconds = time_command(
                [*PYRAMID, "solve", lost_deal], NUMBA_CACHE_DIR=cache_directory
            )
        print(
            f"With nothing compiled: {solve_seconds:.1f} s to solve, "
            f"then {explain_seconds:.1f} s to explain"
        )


if __name__ == "__main__":
    main()
