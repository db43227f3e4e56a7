"""The tables of docs/odds.md, in Markdown: the share of deals that can be won, by rule set."""

import sys
import time

import click

from pyramid_env import PRESETS, Rules
from pyramid_env.solver import odds

# From solitairewinrates.com, which played 100 million deals for each.
PUBLISHED = {
    "relaxed": "66.87%",
    "relaxed,overlap=true": "83.15%",
    "relaxed,passes=1": "9.02%",
    "relaxed,passes=1,overlap=true": "22.77%",
    "strict": "6.80%",
    "strict,overlap=true": "15.92%",
}
TABLES = {
    "Presets, passes and published figures": [
        *PRESETS,
        *(f"classic,passes={passes}" for passes in (1, 2, "unlimited")),
        "relaxed,passes=1",
        "relaxed,passes=2",
        *(rules for rules in PUBLISHED if "overlap" in rules),
    ],
    "Near the guides' claims": [
        *(f"classic,clear_all=true,passes={passes}" for passes in (1, 2, 3, "unlimited")),
        "classic,draw=3,passes=1",
        "classic,draw=3",
    ],
}
CAUSES = ["locked", "surplus", "order", "stock", "passes"]


@click.command(help=__doc__)
@click.option("--games", default=100_000, show_default=True, help="Deals for each rule set.")
@click.option("--jobs", type=int, help="Cores to use.  [default: all]")
def main(games, jobs):
    def compute_row(rules):
        start = time.process_time()
        result = odds(rules, range(games), jobs=jobs)
        cost = (time.process_time() - start) / games
        print(f"{rules}: {cost * 1e6:,.0f} microseconds of one core a deal", file=sys.stderr)
        shares = (result.causes.get(cause, 0) / games for cause in CAUSES)
        return [
            f"{result.share:.2%}",
            "{:.2%} to {:.2%}".format(*result.interval),
            PUBLISHED.get(rules, ""),
            *(f"{share:.2%}" if share else "" for share in shares),
        ]

    odds(Rules(), range(100))  # compile first
    header = ["rules", "winnable", "95% interval", "published", *CAUSES]
    for title, rule_sets in TABLES.items():
        print(f"\n{title}, seeds 0:{games}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for rules in rule_sets:
            print(f"| `{rules}` | {' | '.join(compute_row(rules))} |", flush=True)


if __name__ == "__main__":
    main()
