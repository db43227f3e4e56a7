import gc
import tracemalloc

from soaking import run_soak_round


def test_a_million_random_steps_make_and_lose_no_card():
    counts = [run_soak_round(seed, game_count=128) for seed in range(20)]
    assert all(count.episodes and count.illegal for count in counts)


def test_playing_on_keeps_no_memory():
    run_soak_round(0, game_count=64)
    tracemalloc.start()
    try:
        run_soak_round(0, game_count=64)
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 20_000
