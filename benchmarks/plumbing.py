"""What each custom low-level component gains over the library's default, in processor time."""

import resource
import subprocess
import sys
import time
import timeit

import numpy as np
from PIL import Image

from pyramid_env.render.canvas import Canvas, Sprite

SOLVE = "from pyramid_cli.main import main; main(['solve', '7'])"
# Numba's own cache does this before it loads anything, and code compiled with `_nrt` needs it.
STOCK_CACHE = "from numba.core.registry import cpu_target; cpu_target.target_context.refresh(); "
NO_FREEZE = "import gc; gc.freeze = lambda: None; "


def measure_cpu_seconds(code):
    times = []
    for _ in range(5):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return min(times)


def measure_blending():
    """The seconds that Pillow and `Canvas` take to blend 30 cards into a frame's array."""
    card = Image.new("RGBA", (64, 88), (200, 30, 30, 250))
    table, sprite = Image.new("RGB", (640, 512)), Sprite.from_image(card)
    blank = np.asarray(table)

    def draw_with_pillow():
        frame = table.copy()
        for index in range(30):
            frame.paste(card, (18 * index, 10 * index), card)
        return np.array(frame)

    def draw_with_canvas():
        canvas = Canvas(blank.copy(), 1)
        for index in range(30):
            canvas.draw_at(32 + 18 * index, 44 + 10 * index, sprite)

    return [
        min(timeit.repeat(draw, timer=time.process_time, number=50))
        for draw in (draw_with_pillow, draw_with_canvas)
    ]


def main():
    solving = measure_cpu_seconds(SOLVE)
    for name, (plain, ours) in {
        "pyramid solve, loading as Numba's cache does": (
            measure_cpu_seconds(STOCK_CACHE + SOLVE),
            solving,
        ),
        "pyramid solve, without gc.freeze": (measure_cpu_seconds(NO_FREEZE + SOLVE), solving),
        "a frame's cards, blended by Pillow": measure_blending(),
    }.items():
        print(f"{name:46} takes {plain / ours:4.2f} times as long")


if __name__ == "__main__":
    main()
