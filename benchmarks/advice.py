"""How long `chances` takes under each preset, on every position of some games, as Markdown.

Half of the games are played by `tips` and half by `random`, whose full pyramids are harder.
"""

import time

import click
import numpy as np

from pyramid_agents import chances, make_agent, play_game
from pyramid_agents.planner.chances import ALWAYS_EXACT
from pyramid_env import PRESETS, VALIDATION_SEEDS


def time_chances(rules, game_count):
    """For each position: its seconds, its count of unseen cards, and whether it was exact."""
    agents = make_agent("tips", rules), make_agent("random", rules)
    for seed in VALIDATION_SEEDS[:game_count]:
        game = play_game(agents[seed % 2], seed, rules)
        while game.moves:
            game.undo()
            start = time.process_time()
            exact = chances(game).exact
            yield time.process_time() - start, game.hidden.bit_count(), exact


@click.command(help=__doc__)
@click.option("--games", default=6, show_default=True, help="How many games under each preset.")
@click.option("--rules", "selected_rules", multiple=True, help="Only these rules.")
def main(games, selected_rules):
    list(time_chances("classic", 2))  # loads the compiled code
    print("| rules | positions | exact | within a second | 99th percentile | slowest |")
    print("|---|--:|--:|--:|--:|--:|")
    for rules in selected_rules or PRESETS:
        seconds, unseen, exact = np.transpose(list(time_chances(rules, games)))
        assert exact[unseen <= ALWAYS_EXACT].all()
        shares = f"{exact.mean():.0%} | {np.mean(seconds <= 1):.1%}"
        times = f"{np.percentile(seconds, 99) * 1000:.0f} ms | {seconds.max() * 1000:.0f} ms"
        print(f"| `{rules}` | {len(seconds):,} | {shares} | {times} |", flush=True)


if __name__ == "__main__":
    main()
