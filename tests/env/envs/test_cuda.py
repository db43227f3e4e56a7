"""The CUDA environment. Its kernels run emulated on the CPU, and on a GPU if there is one."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec

pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")

from cuda_emulation import compile_to_ptx, emulate_kernel
from pyramid_env import TRAINING_SEEDS, Game, PyramidError
from pyramid_env.envs import cuda_kernels, cuda_vector
from pyramid_env.support import cuda as cuda_support
from pyramid_env.support import vectors
from random_play import sample_actions, sample_rules

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def run_emulated_kernel(key, block_count, block_size, scalars, tensors):
    row_size, index = key
    types = cuda_kernels.SIGNATURES[index][len(scalars) :]
    arrays = [
        tensor.numpy().reshape(-1).view(str(pointer.dtype))
        for tensor, pointer in zip(tensors, types, strict=True)
    ]
    function = cuda_kernels.make_kernels(row_size)[index]
    emulate_kernel(function, block_count + 1, block_size, *scalars, *arrays)


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=needs_gpu)])
def game_count(request, monkeypatch):
    """Selects the backend. The batch has several blocks, and the last is partly filled."""
    if request.param == "gpu":
        return 40_001
    monkeypatch.setattr(cuda_vector, "run_kernel", run_emulated_kernel)
    monkeypatch.setattr(cuda_vector, "resolve_device", lambda name: torch.device("cpu"))
    monkeypatch.setattr(cuda_vector, "DEAL_WARP_COUNT", 2)
    monkeypatch.setattr(cuda_kernels, "BLOCK_SIZE", 8)
    monkeypatch.setattr(cuda_kernels, "WARP_SIZE", 2)
    return 11


def make_pair(game_count, **options):
    return [gym.make_vec("Pyramid-v0", game_count, device=d, **options) for d in ("cuda", "cpu")]


def assert_matches(actual, expected, games=slice(None)):
    """Compare nested tensors with the CPU's arrays, in the games that have each info key."""
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair)
    elif isinstance(expected, dict):
        for key, values in expected.items():
            assert_matches(actual[key], values, expected.get(f"_{key}", games))
    elif expected.dtype == object:  # final_obs
        for key, values in actual.items():
            stacked = np.stack([observation[key] for observation in expected[games]])
            assert (values.cpu().numpy()[games] == stacked).all()
    else:
        np.testing.assert_array_equal(actual.cpu().numpy()[games], expected[games], strict=True)


def assert_same_trajectories(envs, cpu_envs, step_count):
    rng, episode_count = np.random.default_rng(0), 0
    for _ in range(step_count):
        actions = sample_actions(cpu_envs.action_masks(), rng, illegal=0.1)
        result = envs.step(torch.tensor(actions, device=envs.device))
        expected = cpu_envs.step(actions)
        assert_matches(result, expected)
        finished = expected[2] | expected[3]
        assert_matches(result[4]["_is_success"], finished)
        assert not result[4]["is_success"].cpu().numpy()[~finished].any()
        episode_count += finished.sum()
        if envs.autoreset_mode.value == "Disabled" and finished.any():
            assert_matches(
                envs.reset(options={"reset_mask": result[2] | result[3]}),
                cpu_envs.reset(options={"reset_mask": finished}),
            )
    assert_matches(envs.get_states(), cpu_envs.get_states())
    assert_matches(envs.action_masks(), cpu_envs.action_masks())
    return episode_count


@pytest.mark.parametrize("seed", range(12))
def test_trajectories_equal_the_cpus_under_random_rules(game_count, seed):
    envs, cpu_envs = make_pair(
        game_count,
        rules=sample_rules(seed),
        autoreset_mode=("NextStep", "SameStep", "Disabled")[seed % 3],
        view=("memory", "table", "open")[seed // 3 % 3],
        reward=("win", "cards")[seed // 2 % 2],
        auto_play=seed % 2 == 0,
        seeds=(None, range(2**40, 2**39, -7), list(TRAINING_SEEDS[:50]), "validation")[seed % 4],
        max_episode_steps=20 + 2 * seed,
        copy=seed % 5 > 0,
    )
    assert_matches(envs.reset(seed=seed), cpu_envs.reset(seed=seed))
    assert assert_same_trajectories(envs, cpu_envs, 50) >= game_count


def test_every_kind_of_reset_equals_the_cpus(game_count):
    envs, cpu_envs = make_pair(game_count, auto_play=True)
    mask = np.arange(game_count) % 3 == 0
    for arguments in (
        {"seed": 2**64 - 2},
        {"seed": [None if index % 2 else 7 * index for index in range(game_count)]},
        {"options": {"deal": 7}},
        {"options": {"deal": np.arange(game_count), "reset_mask": mask}},
        {"seed": 4, "options": {"reset_mask": ~mask}},
        {},
    ):
        assert_matches(envs.reset(**arguments), cpu_envs.reset(**arguments))
        assert_same_trajectories(envs, cpu_envs, 2)
    envs.np_random, cpu_envs.np_random = np.random.default_rng(1), np.random.default_rng(1)
    options = {"reset_mask": mask}
    assert_matches(envs.reset(options=options), cpu_envs.reset(options=options))


def test_an_action_out_of_range_is_illegal_and_changes_nothing(game_count):
    envs, _ = make_pair(game_count)
    envs.reset(seed=0)
    states = envs.get_states()
    for action in (-1, -3, 46, 64 + 45, 2**63 - 1, -(2**63)):
        assert envs.step(np.full(game_count, action))[4]["illegal"].all()
    assert (envs.get_states() == states).all()


def test_without_autoreset_a_finished_game_stays_finished(game_count):
    envs, _ = make_pair(game_count, autoreset_mode="Disabled", max_episode_steps=1)
    envs.reset(seed=0)
    envs.step([45] * game_count)
    states = envs.get_states()
    _, rewards, _, truncated, infos = envs.step([45] * game_count)
    assert truncated.all() and not rewards.any() and not infos["_is_success"].any()
    assert (envs.get_states() == states).all()


def test_invalid_steps_and_resets_are_refused_by_name(game_count):
    envs, _ = make_pair(game_count)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([45] * game_count)
    envs.reset(seed=0)
    states = envs.get_states()
    for actions in (45, [45], torch.zeros(game_count), torch.ones(game_count, dtype=torch.bool)):
        with pytest.raises(PyramidError, match="actions must be integers"):
            envs.step(actions)
    for name, value in [("rules", "tut"), ("deal", Game(1)), ("deal", -1), ("reset_mask", [True])]:
        with pytest.raises(PyramidError, match=name):
            envs.reset(seed=1, options={name: value})
    assert (envs.get_states() == states).all()


def test_a_spec_with_a_torch_device_survives_json(game_count):
    envs = gym.make_vec("Pyramid-v0", game_count, device=torch.device("cuda"), view="open")
    copy = gym.make_vec(EnvSpec.from_json(envs.spec.to_json()))
    assert (copy.device, copy.options) == (envs.device, envs.options)


@pytest.mark.parametrize(
    "options",
    [
        {"winnable_only": True},
        {"on_illegal": "raise"},
        {"render_mode": "ansi"},
        {"jobs": 2},
        {"device": "mps"},
        {"device": "gpu"},
        {"device": "cuda:99"},
    ],
    ids=str,
)
def test_an_option_that_cuda_cannot_serve_is_refused_by_name(options):
    with pytest.raises(PyramidError, match=next(iter(options))):
        gym.make_vec("Pyramid-v0", 4, **{"device": "cuda"} | options)


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1], ids=["step_games", "deal_games"])
def test_the_kernels_compile_to_ptx_within_the_limit_on_shared_memory(monkeypatch, index):
    function = cuda_kernels.make_kernels(115)[index]  # the longest row: rows=2 and target=13
    ptx = compile_to_ptx(monkeypatch, function, cuda_kernels.SIGNATURES[index])
    sizes = [
        int(line.split("[")[1].split("]")[0])
        for line in ptx.splitlines()
        if ".shared .align" in line and "[" in line
    ]
    assert ptx.split(".shared .align ")[1].startswith("8 ")  # the episodes, which hold int64
    assert ".entry" in ptx and 0 < sum(sizes) <= 48 * 1024


def test_the_cuda_versions_of_the_vector_intrinsics_equal_the_python_ones_on_a_zeroed_row():
    rng, values = np.random.default_rng(0), np.arange(1, 57)
    for order in [*vectors.FORWARD_SHUFFLES.tolist(), *vectors.BACKWARD_SHUFFLES.tolist()]:
        actual, expected, mask = np.zeros(60, int), np.zeros(60, int), int(rng.integers(2**52))
        cuda_support._copy_masked(actual, values, mask, 46)
        cuda_support._gather_bytes(actual, 50, values, 28, order, mask, 99)
        vectors.copy_masked_python(expected, values, mask, 46)
        vectors.gather_bytes_python(expected, 50, values, 28, order, mask, 99)
        assert (actual == expected).all()


@needs_gpu
def test_a_step_does_not_wait_for_the_gpu_and_follows_the_current_stream():
    envs, cpu_envs = make_pair(4096, autoreset_mode="SameStep")
    envs.reset(seed=0), cpu_envs.reset(seed=0)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        actions = torch.zeros(4096, dtype=torch.int64, device="cuda")
        results = [envs.step(actions + 45) for _ in range(3)]  # fills torch's memory pool
        del results
        torch.cuda._sleep(10**9)
        result = envs.step(actions + 45)
        assert not stream.query()
    stream.synchronize()
    expected = [cpu_envs.step(np.full(4096, 45)) for _ in range(4)]
    assert_matches(result, expected[-1])
