"""The latency of a hint and of a verdict, against a target of 200 ms.

The player mostly follows the hints, sometimes moves at random, and asks both questions wherever
there is a choice. A session's first answers count too. The last row of each preset is what the
widget adds to every answer: rendering its images.
"""

import random
import time

import click
import numpy as np

from pyramid_agents.session import Session
from pyramid_agents.widgets.table import IMAGE_SCALE
from pyramid_env import PRESETS, VALIDATION_SEEDS
from pyramid_env.render.picture import encode_png_uri, picture, render_without_labels

TARGET_MS = 200
MAX_MOVES = 150


def render_widget_images(game):
    """The widget's table, and the fallback image that a saved notebook keeps."""
    return encode_png_uri(render_without_labels(game, {}, IMAGE_SCALE)), encode_png_uri(
        picture(game)
    )


def measure_latencies(rules, game_count):
    rng, latencies = random.Random(0), {"hint": [], "verdict": [], "picture": []}

    def time_call(name, function):
        start = time.perf_counter()
        result = function()
        latencies[name].append(1000 * (time.perf_counter() - start))
        return result

    for seed in VALIDATION_SEEDS[:game_count]:
        session = Session(seed, rules)
        game = session.game
        time_call("picture", lambda game=game: render_widget_images(game))
        while not game.over and len(game.moves) < MAX_MOVES:
            if len(game.legal_moves()) == 1:
                game.play(game.legal_moves()[0])
                continue
            time_call("verdict", session.check)
            hinted = " ".join(map(str, time_call("hint", session.hint).marks))
            game.play(hinted if rng.random() < 0.9 else rng.choice(game.legal_moves()))
        time_call("verdict", session.check)
    return latencies


@click.command(help=__doc__)
@click.option("--games", default=30, show_default=True, help="Games under each preset.")
def main(games):
    print(f"{'':19}   asked  median ms  99% ms  worst ms  within {TARGET_MS} ms")
    for rules in PRESETS:
        for name, times in measure_latencies(rules, games).items():
            median, percentile_99, worst = np.percentile(times, [50, 99, 100])
            share = np.mean(np.array(times) <= TARGET_MS)
            figures = f"{len(times):8}{median:11.2f}{percentile_99:8.1f}{worst:10.1f}{share:15.2%}"
            print(f"{rules:11}{name:8}{figures}")


if __name__ == "__main__":
    main()
