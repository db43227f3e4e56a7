import signal
import subprocess
import sys
import time

import gymnasium as gym
import minari
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array

from pyramid_cli.main import main
from pyramid_env import TRAINING_SEEDS, Deal, FlatObservation, PyramidError, UniformInfo
from pyramid_env.solver import winnable
from pyramid_training import dataset
from pyramid_training.dataset import record_dataset

SEEDS = TRAINING_SEEDS[:6]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr(dataset, "GAMES_PER_BATCH", 4)
    return tmp_path


def read_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def choose_masked_action(observations, masks):
    return np.full(len(masks), 44)


class AlternatingAgent:
    """A stateful agent: the first legal action on odd steps, and the last on even steps."""

    view, auto_play = "table", True

    def begin(self, count):
        self.step_counts = np.zeros(count, int)

    def __call__(self, observations, masks, games):
        self.step_counts[games] += 1
        return np.where(self.step_counts[games] % 2, masks.argmax(1), 45 - masks[:, ::-1].argmax(1))


@pytest.mark.parametrize(
    ("agent", "rules", "options"),
    [
        ("tips", "classic", {}),
        ("solver", "pair10,rows=6", {"reward": "cards"}),
        ("solver", "classic", {"view": "open", "auto_play": True}),
        (choose_masked_action, "tut", {}),
        (AlternatingAgent(), "classic", {}),
        ("greedy", "pair10,rows=4", {"flat": True}),
    ],
)
def test_minari_loads_a_dataset_and_it_replays_in_the_environment(agent, rules, options):
    loaded = minari.load_dataset(record_dataset(agent, rules, SEEDS, **options).id)
    assert loaded.total_steps == sum(map(len, loaded))
    env = loaded.recover_environment()
    assert env.observation_space == loaded.observation_space
    starts = [meta["options"] for meta in loaded.storage.get_episode_metadata(range(len(loaded)))]
    assert [start["deal"] for start in starts] == list(SEEDS)
    for start, episode in zip(starts, loaded, strict=True):
        initial, info = env.reset(options=start)
        steps = [env.step(action) for action in episode.actions]
        observations, rewards, terminations, truncations, infos = zip(*steps, strict=True)
        expected = concatenate(
            space := env.observation_space,
            [initial, *observations],
            create_empty_array(space, len(episode) + 1),
        )
        assert data_equivalence(episode.observations, expected, exact=True)
        assert (episode.infos["action_mask"] == [i["action_mask"] for i in (info, *infos)]).all()
        assert episode.infos["illegal"].tolist() == [[i["illegal"]] for i in (info, *infos)]
        assert episode.rewards.tolist() == list(rewards)
        assert episode.terminations.tolist() == list(terminations)
        assert episode.truncations.tolist() == list(truncations)
        assert terminations[-1] or truncations[-1]


def test_an_agent_is_recorded_in_its_own_setting_and_remembers_each_game():
    recorded = record_dataset(AlternatingAgent(), seeds=np.array(SEEDS))
    env = recorded.recover_environment().unwrapped
    assert (env.view, env.auto_play) == ("table", True)
    for episode in recorded:
        masks = episode.infos["action_mask"][:-1]
        assert (episode.actions[::2] == masks[::2].argmax(1)).all()
        assert (episode.actions[1::2] == 45 - masks[1::2, ::-1].argmax(1)).all()


@pytest.mark.parametrize("rules", ["classic", "tut", "rows=2"])
def test_the_solver_wins_as_much_with_auto_play(rules):
    seeds = TRAINING_SEEDS[:20]
    recorded = record_dataset("solver", rules, seeds, auto_play=True)
    assert recorded.id.endswith("/solver-auto-play-v0")
    assert [episode.rewards.sum() for episode in recorded] == winnable(seeds, rules).tolist()
    assert not any(episode.infos["illegal"].any() for episode in recorded)


@pytest.mark.parametrize("flat", [False, True])
def test_combined_datasets_hold_the_episodes_of_both(flat):
    parts = [record_dataset(a, seeds=SEEDS[:2], flat=flat) for a in ("tips", choose_masked_action)]
    combined = minari.combine_datasets(parts, "both-v0")
    assert combined.recover_environment().observation_space == parts[0].observation_space
    for episode, expected in zip(combined, [*parts[0], *parts[1]], strict=True):
        for name in ("observations", "actions", "rewards", "infos"):
            assert data_equivalence(getattr(episode, name), getattr(expected, name), exact=True)


def test_a_flat_dataset_supports_the_calls_that_d3rlpy_makes():
    assert CliRunner().invoke(main, ["dataset", "tips", "--games", "2", "--flat"]).exit_code == 0
    loaded = minari.load_dataset("pyramid/classic/tips-flat-v0")
    env = loaded.recover_environment()
    env.unwrapped.render_mode = None
    env = gym.wrappers.TimeLimit(env.unwrapped, max_episode_steps=env.spec.max_episode_steps)
    reference = FlatObservation(gym.make("Pyramid-v0"))
    assert env.observation_space == loaded.observation_space == reference.observation_space
    for source in (env, reference):
        observation, _ = source.reset(options={"deal": SEEDS[0]})
        assert data_equivalence(observation, loaded[0].observations[0], exact=True)


def test_minaris_own_collector_records_infos():
    env = UniformInfo(gym.make("PyramidStrict-v0"))
    env = minari.DataCollector(env, record_infos=True, data_format="arrow")
    for deal in (7, str(Deal.from_seed(7))):
        (_, info), over = env.reset(options={"deal": deal, "minari_autoseed": False}), False
        while not over:
            _, _, over, _, info = env.step(info["action_mask"].argmax())
    with pytest.warns(UserWarning):  # for the missing author and the like
        seeded, unseeded = env.create_dataset("mine/strict-v0")
    assert seeded.infos["deal"].tolist() == [-1] * len(seeded) + [7]
    assert seeded.infos["cleared"][-1] == unseeded.infos["cleared"][-1] == info["cleared"] > 0


def test_the_solver_wins_every_winnable_deal_and_is_labelled_as_having_initial_the_stock():
    solver, tips = (record_dataset(agent, seeds=SEEDS) for agent in ("solver", "tips"))
    assert [episode.rewards.sum() for episode in solver] == winnable(SEEDS).tolist()
    assert solver.storage.metadata["algorithm_name"] == "solver (saw the stock)"
    assert [recorded.storage.metadata["saw_stock"] for recorded in (solver, tips)] == [True, False]


def test_the_command_records_the_first_training_seeds_under_a_name_that_minari_lists():
    result = CliRunner().invoke(main, ["dataset", "greedy", "--games", "3", "--rules", "rows=5"])
    assert "Recorded pyramid/classic-rows-5/greedy-v0 (3 games," in result.stdout
    (name,) = minari.list_local_datasets()
    assert minari.namespace.list_local_namespaces() == ["pyramid", "pyramid/classic-rows-5"]
    (last,) = minari.load_dataset(name).storage.get_episode_metadata([2])
    assert last["options"] == {"deal": 2**32 + 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("greedy --seeds 0:10", "held out"),
        ("greedy --seeds 4294967295:4294967299", "held out"),
        ("greedy --id mine", "not a Minari id"),
        ("greedy --id ../outside-v0", "not a Minari id"),
        ("greedy --id pyramid//games/x-v0", "not a Minari id"),
        ("greedy --id x-v01", "not a Minari id"),
        ("greedy --id=", "not a Minari id"),
        pytest.param(f"greedy --id {'x' * 300}-v0", "not a Minari id", id="long id"),
        ("greedy --id pyramid/data/x-v0", "namespace named data"),
        ("greedy --id Data/x-v0", "namespace named data"),
        ("greedy --id mine-v0", "mine-v0 exists"),
        ("greedy --id mine-v0/taken-v0", "taken-v0 already holds a dataset"),
        ("greedy --id mine-v0/taken-v0/inner/x-v0", "taken-v0 already holds a dataset"),
        ("tips --view table", "view"),
        ("nobody", "there is no agent"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(root, arguments, message):
    record_dataset("random", seeds=SEEDS[:1], dataset_id="mine-v0/taken-v0")
    before = read_files(root)
    result = CliRunner().invoke(main, ["dataset", *arguments.split()])
    assert (result.exit_code, read_files(root)) == (2, before)
    assert message in result.stderr


def test_the_test_seeds_are_refused_from_python_too():
    with pytest.raises(PyramidError, match="held out"):
        record_dataset("greedy", seeds=range(2**32, 0, -1))


def test_ctrl_c_leaves_no_half_written_dataset(root):
    def raise_interrupt(game_count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record_dataset("greedy", seeds=SEEDS, progress=raise_interrupt)
    assert not read_files(root)


@pytest.mark.parametrize("game_count", [4, 6], ids=["after its last batch", "between batches"])
def test_of_two_recordings_with_one_id_the_slower_is_refused(root, game_count):
    def record_rival(_):
        record_dataset("random", seeds=SEEDS[:1], dataset_id="mine/x-v0")

    with pytest.raises(PyramidError, match="x-v0 already holds a dataset"):
        record_dataset("tips", "classic", SEEDS[:game_count], "mine/x-v0", progress=record_rival)
    assert minari.load_dataset("mine/x-v0").storage.metadata["algorithm_name"] == "random"
    assert not list(root.rglob(".writing-*"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_recording_leaves_nothing_at_the_latest_when_repeated(root, name):
    command = [sys.executable, "-m", "pyramid_cli", "dataset", "greedy", "--games", "1e9"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(root.rglob("*.arrow")):
            time.sleep(0.05)
        process.send_signal(signal.Signals[name])
        stderr = process.communicate()[1]
    if name == "SIGTERM":
        assert stderr.strip().endswith("Interrupted.")
        assert (process.returncode, list(root.iterdir())) == (128 + signal.SIGTERM, [])
    else:
        assert list(root.rglob(".writing-*"))
        (root / "pyramid").mkdir()  # so that the next recording is staged in another directory
        record_dataset("greedy", seeds=SEEDS[:1])
        assert not list(root.rglob(".writing-*"))


@pytest.mark.slow
def test_a_write_past_the_file_size_limit_names_the_dataset_and_leaves_nothing(root):
    resource = pytest.importorskip("resource")
    record_dataset("greedy", seeds=SEEDS[:1], dataset_id="compiled-v0")
    before = read_files(root)
    process = subprocess.run(
        [sys.executable, "-m", "pyramid_cli", "dataset", "greedy", "--games", "50"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3500, 3500)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, read_files(root)) == (1, before)
    directory = root / "pyramid/classic/greedy-v0"
    assert process.stderr == f"Error: cannot write {directory}: File too large\n"
