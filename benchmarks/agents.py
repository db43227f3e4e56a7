"""The results table of docs/agents.md: every agent under every preset, as Markdown.

`--scale 1` is the documented size. Rows appear as they are measured.
"""

import click

from pyramid_agents import AGENT_NAMES
from pyramid_env import PRESETS, TEST_SEEDS, VALIDATION_SEEDS
from pyramid_training import evaluate
from pyramid_training.reports.summary import format_duration, format_interval

GAMES, PLANNER_GAMES = 10_000, 2000  # under `classic` the planner plays them all
UNTRAINED_RULES = ["classic,rows=6,target=11,passes=2", "microsoft,passes=5,draw=3,clear_all=true"]
RULES = [*PRESETS, "classic,passes=2", "classic,passes=1", *UNTRAINED_RULES]


def print_rows(evaluation):
    games, winnable = evaluation.games, evaluation.winnable
    for agent in evaluation:
        assert not (agent.masked.any() or agent.truncated.any() or agent.impossible_wins)
        share = (
            f"{agent.share_of_bound:.1%} ({format_interval(agent.share_interval)})"
            if winnable
            else "-"
        )
        cells = [f"`{evaluation.rules}`", f"`{agent.name}`", f"{games:,}", f"{agent.win_rate:.1%}"]
        print(
            "|",
            " | ".join([*cells, share, format_duration(agent.seconds_per_game)]),
            "|",
            flush=True,
        )


@click.command(help=__doc__)
@click.option("--scale", default=0.02, show_default=True, help="The share of the deals to play.")
@click.option("--validation", is_flag=True, help="Play validation seeds, and not test seeds.")
@click.option("--jobs", type=int, help="How many cores to use.  [default: all]")
@click.option("--rules", "rule_sets", multiple=True, help="Only these rules.")
@click.option("--agent", "names", multiple=True, help="Only these agents.")
def main(scale, validation, jobs, rule_sets, names):
    pool = VALIDATION_SEEDS if validation else TEST_SEEDS
    print("| rules | agent | deals | win rate | share of the bound | per game |")
    print("|---|---|--:|--:|--:|--:|")
    for rules in rule_sets or RULES:
        groups = {}  # agents that play the same deals share the solver's verdicts
        for name in names or AGENT_NAMES:
            games = PLANNER_GAMES if name == "planner" and rules != "classic" else GAMES
            groups.setdefault(games, []).append(name)
        for games, agents in groups.items():
            print_rows(evaluate(agents, rules, pool[: max(1, round(scale * games))], jobs))


if __name__ == "__main__":
    main()
