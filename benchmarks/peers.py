"""Vector steps per second, beside the card and board games of Pgx, EnvPool and OpenSpiel.

The peers are optional: `pip install pgx envpool open_spiel`, best in an environment of its own.
Each library runs on the same `--cores`, or with `--device cuda` on the same GPU. It replays
recorded random legal actions, resets finished games, and writes an observation and a mask at each
step. Each game is reported at its best batch size.
"""

import argparse
import os
import time
from collections import deque
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import gymnasium as gym
import numpy as np

from environment import record_vector

CPU_SIZES = (4096, 16384, 32768, 65536)
GPU_SIZES = (2**16, 2**18, 2**20, 2**22)


def record_cuda(env_id, size, steps, **options):
    import torch

    envs, actions = gym.make_vec(env_id, size, device="cuda", **options), []
    _, infos = envs.reset(seed=0)
    for _ in range(steps):
        masks = infos["action_mask"]
        actions.append((torch.rand(masks.shape, device=masks.device) * masks).argmax(1))
        infos = envs.step(actions[-1])[-1]

    def play_steps():
        deque(map(envs.step, actions), maxlen=0)
        torch.cuda.synchronize()

    def replay_steps():
        envs.reset(seed=0)
        torch.cuda.synchronize()
        return make_timer(play_steps, size * steps)()

    return replay_steps


def record_pgx(game, size, steps, fused=False):
    """One call for each step, like the other libraries, or the rollout `fused` into one scan.

    Its random keys are generated beforehand, and not timed.
    """
    import jax
    from pgx import make
    from pgx.experimental import act_randomly, auto_reset

    env = make(game)
    step = jax.vmap(auto_reset(env.step, env.init))
    keys = jax.random.split(jax.random.key(0), (steps + 1, size))
    start = jax.jit(jax.vmap(env.init))(keys[0])

    def record_step(state, keys):
        actions = act_randomly(jax.random.fold_in(keys[0], 1), state.legal_action_mask)
        return step(state, actions, keys), actions

    inputs = jax.lax.scan(record_step, start, keys[1:])[1], keys[1:]
    if fused:
        run_rollout = jax.jit(partial(jax.lax.scan, lambda state, args: (step(state, *args), None)))
        return make_timer(lambda: jax.block_until_ready(run_rollout(start, inputs)), size * steps)
    step_inputs, step_once = list(zip(*inputs, strict=True)), jax.jit(step)

    def play_steps():
        state = start
        for args in step_inputs:
            state = step_once(state, *args)
        jax.block_until_ready(state)

    return make_timer(play_steps, size * steps)


def record_envpool(game, size, steps):
    from envpool import make_gymnasium

    def create_pool():
        env = make_gymnasium(game, num_envs=size, num_threads=len(os.sched_getaffinity(0)), seed=0)
        return env, env.reset()[1]

    (env, info), rng, actions = create_pool(), np.random.default_rng(0), []
    for _ in range(steps):
        masks = info.get("legal_action_mask", np.ones((size, env.action_space.n)))
        actions.append((rng.random(masks.shape) * masks).argmax(-1).astype(np.int32))
        info = env.step(actions[-1])[-1]

    def replay_steps():
        env, _ = create_pool()  # a pool can't be seeded again
        return make_timer(lambda: deque(map(env.step, actions), maxlen=0), size * steps)()

    return replay_steps


def record_open_spiel(game, size, steps):
    """Its vector environment is a Python loop, so this calls the faster C++ states directly."""
    import pyspiel

    rules, rng, histories, moves = pyspiel.load_game(game), np.random.default_rng(0), [], 0
    while moves < size * steps // 20:
        state = rules.new_initial_state()
        while not state.is_terminal():
            moves += not state.is_chance_node()
            state.apply_action(rng.choice(state.legal_actions()))
        histories.append([(move.player, move.action) for move in state.full_history()])

    def play_steps():
        for history in histories:
            state = rules.new_initial_state()
            for player, action in history:
                if player >= 0:
                    state.observation_tensor(player), state.legal_actions_mask()
                state.apply_action(action)

    return make_timer(play_steps, moves)


def make_timer(function, steps):
    def replay_steps():
        start = time.perf_counter()
        function()
        return steps / (time.perf_counter() - start)

    return replay_steps


# By device: (library, label, recorder, games, batch sizes). The games are each library's two
# fastest card or board games on a CPU.
PGX_GAMES = ["tic_tac_toe", "kuhn_poker"]
BENCHMARKS = {
    device: [
        ("pyramid_env", "", record, ["Pyramid-v0"], sizes),
        ("pyramid_env", " no copy", partial(record, copy=False), ["Pyramid-v0"], sizes),
        ("pgx", "", record_pgx, PGX_GAMES, sizes),
        ("pgx", " fused", partial(record_pgx, fused=True), PGX_GAMES, sizes),
    ]
    for device, record, sizes in [
        ("cpu", record_vector, CPU_SIZES),
        ("cuda", record_cuda, GPU_SIZES),
    ]
}
BENCHMARKS["cpu"] += [
    ("envpool", "", record_envpool, ["Blackjack-v1", "KuhnPoker-v1"], [256, 1024]),
    ("open_spiel", "", record_open_spiel, ["mancala", "tic_tac_toe"], [1]),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2**19, help="minimum steps in one replay")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--games", nargs="+", help="only these of the peers' games")
    parser.add_argument("--device", choices=BENCHMARKS, default="cpu")
    args = parser.parse_args()
    # JAX must use that device or fail, and leave GPU memory for torch.
    os.environ |= {"JAX_PLATFORMS": args.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if args.device == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.cores :])

    best = {}
    for library, mode, record, games, sizes in BENCHMARKS[args.device]:
        if not find_spec({"open_spiel": "pyspiel"}.get(library, library)):
            print(f"{library} is not installed")
            continue
        for game in games:
            if args.games and game not in ["Pyramid-v0", *args.games]:
                continue
            replays = {size: record(game, size, max(args.steps // size, 150)) for size in sizes}
            size = max(sizes, key=lambda size: max(replays[size](), replays[size]()))
            best[f"{library} {version(library)}{mode}", game, size] = replays[size]

    # Interleave the replays, so that noise affects all equally.
    rates = np.median([[replay() for replay in best.values()] for _ in range(args.rounds)], axis=0)
    print(f"{'library':26} {'game':14} {'batch':>7} {'steps/s':>15} {'Pyramid is':>11}")
    for (library, game, size), rate in zip(best, rates, strict=True):
        print(f"{library:26} {game:14} {size:7} {rate:15,.0f} {rates[0] / rate:10.1f}x")


if __name__ == "__main__":
    main()
