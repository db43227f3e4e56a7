"""Steps per second under JAX, beside Pgx's tic-tac-toe: `pip install pgx`.

Both run on the same `--cores`, or with `--device cuda` on the same GPU. Each replays recorded
random legal actions, resets finished games, and writes an observation and a mask at each step. Keys
are generated beforehand. Each row is at its best batch size, as one `scan` or one call per step.
"""

import argparse
import os
from functools import partial

import numpy as np

from peers import make_timer

SIZES = {"cpu": (1024, 4096, 16384, 65536), "cuda": (2**16, 2**18, 2**20, 2**22)}
STEP_COUNT = 150  # about two games of Pyramid


def record_replays(init, step, size, modes):
    """By mode, a function that replays the same rollout and returns its steps per second."""
    import jax

    keys = jax.random.split(jax.random.key(0), (STEP_COUNT + 1, size))
    start, step = jax.jit(jax.vmap(init))(keys[0]), jax.jit(jax.vmap(step))

    def record_step(state, keys):
        masks = state.legal_action_mask
        actions = (masks * (1 + jax.random.uniform(keys[0], masks.shape))).argmax(1)
        return step(state, actions, keys), actions

    inputs = jax.lax.scan(record_step, start, keys[1:])[1], keys[1:]
    run_scan = jax.jit(partial(jax.lax.scan, lambda state, args: (step(state, *args), None)))
    step_inputs = list(zip(*inputs, strict=True)) if "calls" in modes else []

    def run_calls():
        state = start
        for args in step_inputs:
            state = step(state, *args)
        jax.block_until_ready(state)

    functions = {"scan": lambda: jax.block_until_ready(run_scan(start, inputs)), "calls": run_calls}
    return {mode: make_timer(functions[mode], size * STEP_COUNT) for mode in modes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="cpu")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--sizes", type=int, nargs="+", help="the batch sizes to try")
    parser.add_argument("--modes", nargs="+", choices=["scan", "calls"], default=["scan", "calls"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--wrapper", action="store_true", help="add Pyramid under Pgx's auto_reset wrapper"
    )
    args = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = args.device
    if args.device == "cpu":  # before JAX sizes its thread pool
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.cores :])

    import jax
    import pgx
    from pgx.experimental import auto_reset

    from pyramid_env.jax_env import make_env

    env, peer = make_env(), pgx.make("tic_tac_toe")
    games = {
        "Pgx tic_tac_toe": (peer.init, auto_reset(peer.step, peer.init)),
        "Pyramid": (env.init, env.step_and_reset),
    }
    if args.wrapper:
        games["Pyramid, auto_reset"] = env.init, auto_reset(env.step, env.init)
    print(f"jax {jax.__version__}, pgx {pgx.__version__}, {jax.devices()[0].device_kind}")

    best = {}
    for name, functions in games.items():
        for size in args.sizes or SIZES[args.device]:
            for mode, replay in record_replays(*functions, size, args.modes).items():
                rate = max(replay() for _ in range(3))  # the first includes compilation
                print(f"  {name}, {mode}, {size} games: {rate:,.0f}", flush=True)
                if rate > best.get((name, mode), [0])[0]:
                    best[name, mode] = rate, size, replay

    # Interleave the replays, so that noise affects all equally.
    rounds = [[replay() for *_, replay in best.values()] for _ in range(args.rounds)]
    rates = np.median(rounds, axis=0)
    peer_rate = rates[: len(args.modes)].max()
    print(f"{'game':20} {'mode':6} {'batch':>8} {'steps/s':>15} {'of best Pgx':>12}")
    for ((name, mode), (_, size, _)), rate in zip(best.items(), rates, strict=True):
        print(f"{name:20} {mode:6} {size:8} {rate:15,.0f} {rate / peer_rate:11.2f}x")


if __name__ == "__main__":
    main()
