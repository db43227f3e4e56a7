"""Random steps over random rule sets, illegal ones among them, with every step checked.

No card may appear or vanish, no mask may be empty, and memory may not grow.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from soaking import GAME_COUNT, STEP_COUNT, run_soak_round


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000_000)
    round_count = -(-parser.parse_args().steps // (GAME_COUNT * STEP_COUNT))
    start, episodes, illegal = time.perf_counter(), 0, 0
    print(f"{'rule sets':>9} {'steps':>12} {'illegal':>11} {'episodes':>10} {'peak MB':>8}")
    for round_index in range(1, round_count + 1):
        counts = run_soak_round(seed=round_index)
        episodes, illegal = episodes + counts.episodes, illegal + counts.illegal
        if round_index % max(round_count // 10, 1) == 0 or round_index == round_count:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            steps = round_index * GAME_COUNT * STEP_COUNT
            print(f"{round_index:9} {steps:12,} {illegal:11,} {episodes:10,} {peak:8.1f}")
    print(f"Every check passed, in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
