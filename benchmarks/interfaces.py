"""Time and peak memory of each command and public function, by size and by preset.

Each row runs in a process of its own, at a small size, the usual one and ten times that. "Growth"
is the processor time of the last over that of the usual: 10 is in proportion. Commands are called
in that process, so these times leave out start-up, which startup.py measures.
"""

import io
import multiprocessing
import os
import re
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path

import click
import gymnasium as gym

from pyramid_agents import make_agent, play_game, play_games
from pyramid_cli.main import main as pyramid
from pyramid_env import (
    PRESETS,
    TRAINING_SEEDS,
    VALIDATION_SEEDS,
    Deal,
    Game,
    Rules,
    Simulator,
    solver,
)
from pyramid_env.deal_files import read_deals
from pyramid_training import evaluate

ENV = "pyramid_env:Pyramid-v0"
ENTRY = Path(__file__).parents[1] / "scoreboard" / "mlp"
CASES = {}
_output_ids = count()


def register_case(name, default_size, unit="deals"):
    """Register `prepare(rules, seeds, jobs)`. It returns the work to time, one unit a seed."""
    return lambda prepare: CASES.setdefault(name, (prepare, default_size, unit))


def register_function(name, default_size, call):
    register_case(name, default_size)(lambda *args: lambda: call(*args))


def register_per_deal_function(name, default_size, call, make_input=lambda seed, rules: seed):
    """A function of one deal, called on what `given` makes of each seed."""

    @register_case(name, default_size, "calls")
    def prepare_case(rules, seeds, jobs):
        inputs = [make_input(seed, rules) for seed in seeds]
        return lambda: consume_iterable(call(value, rules) for value in inputs)


def register_command(line, default_size, unit="deals"):
    @register_case(
        f"pyramid {re.sub(r' --(seeds|jobs|id|threads|out) [^ ]+', '', line)}", default_size, unit
    )
    def prepare_case(rules, seeds, jobs):
        if "deals.txt" in line:
            write_deals(rules, seeds)
        values = {
            "SEEDS": f"{seeds.start}:{seeds.stop}",
            "TRAINING": f"{TRAINING_SEEDS.start}:{TRAINING_SEEDS.start + len(seeds)}",
            "JOBS": jobs,
            "N": len(seeds),
            "NEW": f"new{next(_output_ids)}-v0",
        }
        words = [values.get(word, word) for word in line.split()]
        words += [] if words[0] == "suite" else ["--rules", rules]  # a task has its own rules
        runs = [[seed if word == "SEED" else word for word in words] for seed in seeds[:1000]]

        def run_commands():
            for run in runs if "SEED" in words else runs[:1]:
                sys.stdin = io.TextIOWrapper(io.BytesIO(b"draw\nhint\nundo\nquit\n"))
                pyramid(list(map(str, run)), standalone_mode=False)

        return run_commands


def consume_iterable(items):
    for _ in items:
        pass


def write_deals(rules, seeds):
    with open("deals.txt", "w") as file:
        file.writelines(f"{Deal.from_seed(seed, rules)}\n" for seed in seeds)


def play_greedy_game(seed, rules):
    return play_game(make_agent("greedy", rules), seed, rules)


def replay_game(game, rules):
    replayed = Game(game.deal, rules)
    consume_iterable(replayed.play(str(move)) for move in game.moves)


def run_steps(env, steps):
    """Play the first legal action, which takes no time to choose."""
    _, info = env.reset(seed=0)
    for _ in steps:
        *_, terminated, truncated, info = env.step(info["action_mask"].argmax(-1))
        if isinstance(env, gym.Env) and (terminated or truncated):
            _, info = env.reset()
        if env.render_mode:
            env.render()


def register_environment(name, default_size, **options):
    @register_case(name, default_size, "steps")
    def prepare_case(rules, seeds, jobs):
        return lambda: run_steps(gym.make(ENV, rules=rules, **options), seeds)


def register_simulator(name, default_size, *input_names, **options):
    @register_case(f"Simulator.{name}", default_size, "states")
    def prepare_case(rules, seeds, jobs):
        simulator = Simulator(rules, auto_play=True)
        states = simulator.create_states(seeds)
        observations, masks = simulator.get_observations(states)
        inputs = {
            "seeds": seeds,
            "states": states,
            "observations": observations,
            "actions": masks.argmax(1),
        }
        return lambda: getattr(simulator, name)(*map(inputs.get, input_names), **options)


def register_agent(name, default_size):
    def play_seeds(rules, seeds, jobs):
        play_games(make_agent(name, rules), seeds, rules)

    register_function(f"play_games {name}", default_size, play_seeds)


register_per_deal_function("Deal.from_seed", 1000, Deal.from_seed)
register_per_deal_function("Deal.parse", 500, Deal.parse, lambda *deal: str(Deal.from_seed(*deal)))
register_per_deal_function(
    "Deal.parse, upper case", 100, Deal.parse, lambda *deal: str(Deal.from_seed(*deal)).upper()
)
register_per_deal_function(
    "Deal.parse, labelled", 100, Deal.parse, lambda *deal: f"Deal 1: {Deal.from_seed(*deal)}"
)
register_per_deal_function("Game.play, whole games", 10, replay_game, play_greedy_game)
register_per_deal_function("solve", 100, solver.solve)
register_per_deal_function("solve shortest", 10, lambda *deal: solver.solve(*deal, "shortest"))
register_per_deal_function("solve most-cards", 10, lambda *deal: solver.solve(*deal, "most-cards"))
register_per_deal_function("explain", 50, solver.explain)
register_per_deal_function("winning_moves", 30, lambda game, _: solver.winning_moves(game), Game)
register_per_deal_function(
    "first_blunder", 20, lambda game, _: solver.first_blunder(game), play_greedy_game
)
register_per_deal_function(
    "play_game tips", 5, lambda seed, rules: play_game(make_agent("tips", rules), seed, rules)
)
register_function(
    "solve_many",
    100,
    lambda r, seeds, jobs: consume_iterable(solver.solve_many(seeds, r, jobs=jobs)),
)
register_function(
    "verdicts", 500, lambda rules, seeds, jobs: solver.verdicts(seeds, rules, jobs=jobs)
)
register_function("odds", 500, lambda rules, seeds, jobs: solver.odds(rules, seeds, jobs=jobs))
register_function(
    "evaluate tips", 200, lambda rules, seeds, jobs: evaluate("tips", rules, seeds, jobs)
)
register_environment("gym.make", 2000)
register_environment("gym.make, auto_play", 2000, auto_play=True)
register_environment("gym.make, winnable_only", 500, winnable_only=True)
register_environment("gym.make, ansi", 100, render_mode="ansi")
register_environment("gym.make, rgb_array", 30, render_mode="rgb_array")
register_agent("random", 500)
register_agent("greedy", 500)
register_agent("tips", 500)
register_agent("planner", 1)
register_agent("ppo", 50)
register_agent("cards", 20)
register_simulator("create_states", 10_000, "seeds")
register_simulator("get_observations", 10_000, "states")
register_simulator("apply_actions", 10_000, "states", "actions")
register_simulator("sample_states", 1000, "observations", sample_count=16, seed=0)
register_simulator("get_winning_actions", 300, "states", effort=300)
register_simulator("get_games", 300, "states")
register_command("solve --json --seeds SEEDS --jobs JOBS", 200)
register_command("solve --seeds SEEDS --jobs JOBS", 100)
register_command("solve deals.txt --json --jobs JOBS", 200)
register_command("odds --seeds SEEDS --jobs JOBS", 300)
register_command("evaluate greedy tips --seeds SEEDS --jobs JOBS", 200)
register_command("evaluate tips --report page.html --csv deals.csv --seeds SEEDS --jobs JOBS", 100)
register_command("dataset tips --seeds TRAINING --jobs JOBS --id NEW", 10)
register_command("replay tips --seed SEED", 2, "games")
register_command("replay tips --seed SEED --out game.gif", 1, "games")
register_command("play --seed SEED", 2, "games")
register_command("dataset tips --flat --seeds TRAINING --jobs JOBS --id NEW", 10)
for flags in "", "--teacher", "--network recurrent", "--network cards --rules-mixture random":
    register_command(
        f"train {flags} --steps N --envs 64 --validations 1 --validation-games 50"
        " --threads JOBS --out NEW",
        1024,
        "steps",
    )
register_command("suite run --agent greedy --games N --jobs JOBS --out NEW", 100)
register_command(
    "suite run --envs 64 --task classic --steps N --games 100 --jobs JOBS --out NEW", 1024, "steps"
)


@register_case("pyramid suite score and compare", 2, "entries")
def prepare_scoring(rules, seeds, jobs):
    """Copies of a scoreboard entry: three seeds of 10,000 deals on each task."""
    names = [str(shutil.copytree(ENTRY, f"entry{next(_output_ids)}")) for _ in seeds]
    commands = ["score", *names, "--report", "page.html"], ["compare", names[0], names[-1]]
    return lambda: [pyramid(["suite", *words], standalone_mode=False) for words in commands]


@register_case("jax_env, 100 steps", 4096, "games")
def prepare_jax_steps(rules, seeds, jobs):
    import jax  # here, because JAX does not survive a fork

    from pyramid_env.jax_env import make_env

    env, keys = make_env(rules), jax.random.split(jax.random.key(0), len(seeds))

    @jax.jit
    @jax.vmap
    def play_steps(key):
        def step_once(_, state):
            return env.step_and_reset(state, state.legal_action_mask.argmax(), key)

        return jax.lax.fori_loop(0, 100, step_once, env.init(key))

    compiled = play_steps.lower(keys).compile()
    return lambda: jax.block_until_ready(compiled(keys))


@register_case("read_deals", 500)
def prepare_file_reading(rules, seeds, jobs):
    write_deals(rules, seeds)
    return lambda: consume_iterable(read_deals("deals.txt", rules))


@register_case("gym.make_vec, 100 steps", 4096, "games")
def prepare_vector_steps(rules, seeds, jobs):
    return lambda: run_steps(gym.make_vec(ENV, len(seeds), rules=rules), range(100))


def measure_case(name, rules, sizes, jobs):
    """For each size: seconds, processor seconds, and this process's peak memory in MB so far."""
    results = []
    with (
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
        open(os.devnull, "w") as null_file,
        redirect_stdout(null_file),
    ):
        os.environ["MINARI_DATASETS_PATH"] = str(Path(directory, "datasets"))
        for size in [sizes[0], *sizes]:  # the first run imports, and loads compiled code
            work = CASES[name][0](rules, VALIDATION_SEEDS[:size], jobs)
            start, processor = time.perf_counter(), time.process_time()
            work()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            results.append((time.perf_counter() - start, time.process_time() - processor, peak))
    return results[1:]


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="Only rows whose name matches.")
@click.option("--rules", "rule_sets", multiple=True, default=list(PRESETS), help="Repeatable.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies every size.")
@click.option("--jobs", default=os.cpu_count(), show_default=True)
def main(only, rule_sets, scale, jobs):
    print(f"{'':12}{'small s':>9}{'usual s':>9}{'10x s':>9}{'us each':>11}{'growth':>8}  peak MB")
    for name, (_, default_size, unit) in CASES.items():
        if not re.search(only, name):
            continue
        default_size = max(1, round(default_size * scale))
        sizes = [max(1, default_size // 10), default_size, 10 * default_size]
        print(f"{name}: {', '.join(map(str, sizes))} {unit}", flush=True)
        for rules in rule_sets:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                run = process.submit(measure_case, name, Rules.parse(rules), sizes, jobs)
            if error := run.exception():
                print(f"  {rules:10}{type(error).__name__}: {error}"[:100], flush=True)
                continue
            seconds, processor, peaks = zip(*run.result(), strict=True)
            print(
                f"  {rules:10}{''.join(f'{value:9.3f}' for value in seconds)}"
                f"{processor[2] / sizes[2] * 1e6:11,.1f}{processor[2] / processor[1]:8.1f}  "
                + " ".join(f"{peak:.0f}" for peak in peaks),
                flush=True,
            )


if __name__ == "__main__":
    main()
