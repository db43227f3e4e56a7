"""The solver's speed, beside a brute-force oracle and the fastest public solver.

Both baselines are optional commands that read one deal a line, and answer each with a line that
starts with the length of its shortest win (0 for none). The oracle takes the seven rule options as
numbers, and adds the most cards cleared. The peer plays `microsoft`. A baseline is slow, so it gets
the first deals that fit in `--seconds`, and each ratio is taken on those same deals.

Times are wall-clock, for one `solve` call a deal: dealing and the line are included.
"""

import argparse
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from pyramid_env import PRESETS, Deal, Rules
from pyramid_env.solver import solve, solve_many, verdicts, winnable

OTHER_RULES = [  # with the presets, every rule set in tests/data/answers.tsv
    "classic,passes=1",
    "classic,passes=2",
    "classic,passes=unlimited",
    "classic,clear_all=true",
    "microsoft,clear_all=true",
    "microsoft,draw=3",
    "relaxed,passes=1,overlap=true",
    "pair10,passes=2,rows=6",
]


def time_call(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def time_solver(deals, rules, goal):
    """The seconds that each deal takes, and its (winnable, moves, cleared)."""
    seconds, answers = np.empty(len(deals)), []
    for index, deal in enumerate(deals):
        seconds[index], solution = time_call(solve, deal, rules, goal)
        answers.append((solution.winnable, len(solution.actions), solution.cleared))
    return seconds, answers


def time_baseline(command, deals, rules, budget, warm_up=0):
    """As `time_solver`, for the deals that a baseline answers within `budget` seconds."""
    seconds, answers = [], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def send_deal(text):
            print(text, file=process.stdin, flush=True)
            return list(map(int, process.stdout.readline().split()))

        for deal in deals[:warm_up]:
            send_deal(str(Deal.resolve(deal, rules)))
        for deal in deals:
            elapsed, answer = time_call(send_deal, str(Deal.resolve(deal, rules)))
            seconds.append(elapsed)
            answers.append(answer)
            if sum(seconds) > budget:
                break
    return np.array(seconds), answers


def time_oracle(options, deals, rules):
    if not options.oracle:
        return None
    numbers = [str(int(value or 0)) for value in vars(Rules.parse(rules)).values()]
    return time_baseline([options.oracle, *numbers], deals, rules, options.seconds)


def print_row(name, deals, rules, goal, baseline):
    seconds, answers = time_solver(deals, rules, goal)
    mean, quantile, worst = 1e3 * np.array(
        [seconds.mean(), np.quantile(seconds, 0.999), seconds.max()]
    )
    unknown = sum(won is None for won, *_ in answers)
    row = f"  {name:32}{len(deals):8,}{mean:9.3f}{quantile:9.1f}{worst:9.1f}{unknown:8}"
    if baseline:
        baseline_seconds, expected = baseline
        for (won, moves, cleared), (shortest, *extra) in zip(answers, expected, strict=False):
            assert shortest < 0 or won == (shortest > 0)  # below 0, the oracle gave up
            assert shortest < 0 or goal != "shortest" or moves == shortest
            assert shortest < 0 or goal != "most-cards" or cleared == extra[0]
        same_deal_ratio, all_deal_ratio = (
            baseline_seconds.mean() / seconds[: len(baseline_seconds)].mean(),
            baseline_seconds.mean() / seconds.mean(),
        )
        row += f"{len(baseline_seconds):10}{1e3 * baseline_seconds.mean():10.1f}"
        row += f"{same_deal_ratio:11,.0f}x{all_deal_ratio:11,.0f}x"
    print(row, flush=True)


def print_heading(title):
    print(f"\n{title:34}   deals  mean ms    99.9%    worst unknown", end="")
    print("  baseline   mean ms  same deals   all deals")


def benchmark_verdicts(options):
    print_heading("verdict, beside the oracle")
    seeds = range(options.games)
    for rules in options.rules or [*PRESETS, *OTHER_RULES]:
        print_row(rules, seeds, rules, "win", time_oracle(options, seeds, rules))


def benchmark_shortest(options):
    print_heading("microsoft")
    decks = options.decks.read_text().splitlines() if options.decks else range(1000)
    deals = [Deal.resolve(deck) for deck in decks]
    peer = options.peer and time_baseline(
        shlex.split(options.peer), deals, "microsoft", 7 * options.seconds, warm_up=2
    )
    print_row("shortest, beside the peer", deals, "microsoft", "shortest", peer)
    print_row("verdict, beside the peer", deals, "microsoft", "win", peer)
    if brute_force := time_oracle(options, deals, "microsoft"):
        print_row("shortest, beside the oracle", deals, "microsoft", "shortest", brute_force)


def benchmark_most_cards(options):
    print_heading("most cards on lost deals")
    for rules in options.rules or PRESETS:
        lost = np.flatnonzero(~winnable(range(max(50, options.games // 5)), rules, jobs=1)).tolist()
        print_row(rules, lost, rules, "most-cards", time_oracle(options, lost, rules))


def benchmark_cores(options):
    print("\ndeals a second, median of 3            one core two cores  ratio")
    batches = {
        "verdicts, classic": (lambda *a, **o: verdicts(*a, "classic", **o), 20_000),
        "solve_many, microsoft, shortest": (
            lambda *a, **o: list(solve_many(*a, "microsoft", "shortest", **o)),
            400,
        ),
    }
    for name, (batch, size) in batches.items():
        rounds = [[time_call(batch, range(size), jobs=n)[0] for n in (1, 2)] for _ in range(3)]
        one, two = size / np.median(rounds, axis=0)
        print(f"  {name:35}{one:10,.0f}{two:10,.0f}{two / one:7.2f}")


PARTS = {
    "verdict": benchmark_verdicts,
    "shortest": benchmark_shortest,
    "most_cards": benchmark_most_cards,
    "cores": benchmark_cores,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--games", type=int, default=3000, help="test seeds for each rule set")
    parser.add_argument("--rules", nargs="+", help="the rule sets for verdict and most_cards")
    parser.add_argument("--decks", type=Path, help="deals for shortest; else 1,000 test seeds")
    parser.add_argument("--oracle", help="the brute-force oracle's executable")
    parser.add_argument("--peer", help="the peer's command line")
    parser.add_argument("--seconds", type=float, default=8, help="a row's oracle; the peer gets 7x")
    options = parser.parse_args()
    verdicts(range(10))  # compiles
    time_solver(range(10), "classic", "win")
    for name in options.parts:
        PARTS[name](options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            f"  peak memory so far: {peak / 2 ** (20 if sys.platform == 'darwin' else 10):.0f} MB"
        )


if __name__ == "__main__":
    main()
