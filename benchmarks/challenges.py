"""The challenges on `microsoft`, beside a peer, and `most-cards` under the slowest rules.

The peer is an optional command that takes `score` or `rank=A` as its argument, reads one deal a
line, and answers each with a line. It is slow, so it gets only the first few deals.
"""

import argparse
import shlex
import time

import numpy as np

from pyramid_env.solver import solve
from solver import time_baseline

SLOW_RULES = [
    "clear-all,passes=9,draw=3,rows=5",
    "clear-all,passes=9,draw=3,rows=6",
    "clear-all,passes=9,draw=2,rows=5",
    "clear-all,passes=3,draw=3,rows=5",
]


def time_solve(seed, rules, goal, time_limit=None):
    start = time.process_time()
    solve(seed, rules, goal, time_limit)
    return time.process_time() - start


def benchmark_challenges(options):
    for goal in "score", "rank=A":
        times = np.array([time_solve(seed, "microsoft", goal) for seed in range(options.games)])
        print(f"{goal:7} mean {1e3 * times.mean():.1f} ms, worst {1e3 * times.max():.0f} ms")
        if options.peer:
            command, deals = [*shlex.split(options.peer), goal], range(options.peer_games)
            peer_times, _ = time_baseline(command, deals, "microsoft", np.inf)
            ratio = peer_times.mean() / times[: len(peer_times)].mean()
            print(
                f"        peer {peer_times.mean():.1f} s on {len(peer_times)} deals: {ratio:.0f}x"
            )


def benchmark_slow_rules(options):
    print(f"seed 9, {SLOW_RULES[0]}: {time_solve(9, SLOW_RULES[0], 'most-cards'):.2f} s")
    for rules in SLOW_RULES:
        times = np.array(
            [time_solve(seed, rules, "most-cards", 5) for seed in range(options.games)]
        )
        print(
            f"{rules}: median {1e3 * np.median(times):.0f} ms, {np.sum(times > 1)} of {len(times)} "
            f"over 1 s, worst {times.max():.1f} s (cut at 5)"
        )


PARTS = {"challenges": benchmark_challenges, "slow_rules": benchmark_slow_rules}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--games", type=int, default=100, help="test seeds for each row")
    parser.add_argument("--peer", help="the peer's command line")
    parser.add_argument("--peer-games", type=int, default=6)
    options = parser.parse_args()
    solve(1_000_001, SLOW_RULES[0], "most-cards")  # compiles all that a long search uses
    solve(0, "microsoft", "score", enough=5)
    for name in options.parts:
        PARTS[name](options)


if __name__ == "__main__":
    main()
