"""A real Ray cluster of two nodes, on this machine's loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

from pyramid_cli.main import main
from pyramid_env.solver import winnable

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(find_spec("ray") is None, reason="Ray has no build for Python 3.15"),
]

SEEDS = ["--seeds", "1000000:1000060"]

CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()  # it makes its own token, under HOME
cluster.add_node(node_ip_address="127.0.0.1", include_dashboard=False, num_gpus=2)
second = cluster.add_node(node_ip_address="127.0.0.1")
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def cluster(ray_on_loopback):
    """A function that runs Python with the cluster's address as its last argument."""
    # pytest's temporary directories make paths too long for a socket's name.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        env = os.environ | ray_on_loopback | {"RAY_TMPDIR": directory}
        env["RAY_health_check_period_ms"] = "300"  # notice a dead node sooner
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", CLUSTER_SCRIPT], env=env, **streams) as nodes:
            address, env["SECOND_NODE_PID"] = nodes.stdout.readline().split()
            assert address.startswith("127.0.0.1:")

            def run_python(*args, status=0, **variables):
                command, options = [sys.executable, *args, address], {"text": True, "timeout": 300}
                run = subprocess.run(command, env=env | variables, capture_output=True, **options)
                assert run.returncode == status, run.stderr
                return run.stderr if status else run.stdout

            yield run_python


def parse_without_timings(output):
    def drop_timings(pairs):
        return {key: value for key, value in pairs if "seconds" not in key}

    return [json.loads(line, object_pairs_hook=drop_timings) for line in output.splitlines()]


@pytest.mark.parametrize("command", [["solve"], ["odds"], ["evaluate", "random", "tips"]], ids=str)
def test_a_cluster_gives_what_one_machine_gives(cluster, command):
    args = [*command, *SEEDS, "--json"]
    local = CliRunner().invoke(main, args)
    assert local.exit_code == 0
    assert parse_without_timings(
        cluster("-m", "pyramid_cli", *args, "--ray")
    ) == parse_without_timings(local.stdout)


def read_all_weights(directory):
    from safetensors.numpy import load_file

    def read_weights(file):
        return b"".join(array.tobytes() for _, array in sorted(load_file(file).items()))

    return {
        file.relative_to(directory): read_weights(file) for file in directory.rglob("*.safetensors")
    }


@pytest.mark.skipif(find_spec("sb3_contrib") is None, reason="needs the train extra")
def test_a_cluster_trains_an_entry_to_the_weights_and_score_of_one_machine(cluster, tmp_path):
    args = ["suite", "run", "--task=order", "--seed=1", "--seed=2", "--steps=512", "--envs=32"]
    args += ["--games=30", "--jobs=1", "--validations=1", "--json"]
    local = CliRunner().invoke(main, [*args, f"--out={tmp_path}/here/entry"])
    remote = cluster("-m", "pyramid_cli", *args, f"--out={tmp_path}/away/entry", "--ray")
    assert parse_without_timings(remote) == parse_without_timings(local.stdout)
    assert json.loads(remote)["entries"][0]["score"] > 0
    local_weights, remote_weights = (
        read_all_weights(tmp_path / "here"),
        read_all_weights(tmp_path / "away"),
    )
    assert local_weights == remote_weights
    assert len(set(local_weights.values())) >= 2


LEARNER_SCRIPT = """
import os, sys
from pyramid_training.suite import run_suite

def train_agent(task, seed):
    env = task.make_env()
    env.reset(seed=seed), env.step(45)
    (task.output_directory / "pid.txt").write_text(str(os.getpid()))
    return lambda observations, masks: masks.argmax(axis=1)

out, address = sys.argv[1:]
entry = run_suite(out, learner=train_agent, tasks=["luck"], seeds=[0, 1], games=9, ray=address)
print(entry.step_count, len(entry.seeds), os.getpid())
"""


def test_a_notebook_s_learner_runs_on_a_cluster_and_its_files_are_returned(cluster, tmp_path):
    step_count, seed_count, driver_pid = cluster("-c", LEARNER_SCRIPT, str(tmp_path)).split()
    worker_pids = {path.read_text() for path in tmp_path.glob("runs/*/pid.txt")}
    assert (step_count, seed_count, len(worker_pids - {driver_pid})) == ("1", "2", 2)


@pytest.mark.skipif(find_spec("sb3_contrib") is None, reason="needs the train extra")
def test_a_run_trained_on_a_cluster_is_returned_complete(cluster, tmp_path):
    from pyramid_training import Run

    args = ["--steps=256", "--envs=32", "--threads=1", "--validations=1", "--validation-games=10"]
    cluster("-m", "pyramid_cli", "train", *args, f"--out={tmp_path}/run", "--ray")
    run = Run.open(tmp_path / "run")
    assert (run.steps, len(run.points)) == (256, 1)
    assert (run.folder / "best.safetensors").is_file()
    assert CliRunner().invoke(main, ["train", *args, f"--out={tmp_path}/here"]).exit_code == 0
    assert read_all_weights(run.folder) == read_all_weights(tmp_path / "here")


NODE_FAILURE_SCRIPT = """
import json, os, signal, sys, time
from pyramid_env import PyramidError
from pyramid_env.support.parallel import Executor
from pyramid_env.solver import solve, solve_many

marker_path, address = sys.argv[1:]
second_node = int(os.environ["SECOND_NODE_PID"])

try:
    list(solve_many(["6d 5h"], ray=address))
except PyramidError as error:
    assert type(error) is PyramidError and str(error).startswith("line 1: the deck has 2 cards")
else:
    sys.exit("a broken deal was solved")

def solve_seed(seed):
    if seed >= 1_000_010 and os.getppid() == second_node:
        open(marker_path, "w").close()
        os.kill(second_node, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    if not os.path.exists(marker_path):
        time.sleep(0.2)  # leave work for the second node
    return seed, solve(seed).winnable

print(json.dumps(list(Executor(ray=address).map(solve_seed, range(1_000_000, 1_000_200)))))
"""


RESOURCE_SCRIPT = """
import json, os, sys, time
import ray
from pyramid_env import PyramidError
from pyramid_env.support import cluster
from pyramid_env.support.parallel import Executor

executor = Executor(ray=sys.argv[1])

def get_error(function=abs, **options):
    try:
        list(executor.map_processes(function, [1], **options))
    except PyramidError as error:
        return str(error)

def hold_gpu(_):
    start = time.time()
    time.sleep(0.3)
    return os.environ["CUDA_VISIBLE_DEVICES"], start, time.time()

ray.__version__, real = "2.0.1", ray.__version__
results = {"ray": get_error()}
ray.__version__ = real
ray.shutdown()
results["gpus"] = list(executor.map_processes(hold_gpu, range(2), gpus_each="auto"))
serial = Executor(1, sys.argv[1])
results["reused pids"] = list(serial.map(lambda _: os.getpid(), range(12)))
results["new pids"] = list(serial.map_processes(lambda _: os.getpid(), range(3)))
results["too many gpus"] = get_error(gpus_each=3)
results["module"] = get_error(lambda _: __import__("absent_there"))
task = cluster._define_task(0).remote("0.0.1", b"", b"")
results["project"] = str(task.future().exception().cause)
print(json.dumps(results))
"""


def test_tasks_get_gpus_of_their_own_and_a_cluster_that_does_not_fit_is_named(cluster):
    results = json.loads(cluster("-c", RESOURCE_SCRIPT))
    (one, start, end), (other, other_start, other_end) = results["gpus"]
    assert {one, other} <= {"0", "1"}
    assert one != other or end <= other_start or other_end <= start
    assert len(set(results["reused pids"])) < 12 and len(set(results["new pids"])) == 3
    assert "Version mismatch" in results["ray"] and "Ray: 2.0.1" in results["ray"]
    assert "more than 2" in results["too many gpus"]
    assert "can't run this: No module named 'absent_there'" in results["module"]
    assert results["project"].endswith("the driver has 0.0.1")


def test_no_deal_is_lost_or_counted_twice_when_a_node_dies_in_the_middle_of_one(cluster, tmp_path):
    seeds, marker_path = range(1_000_000, 1_000_200), tmp_path / "killed"
    expected = [list(pair) for pair in zip(seeds, winnable(seeds).tolist(), strict=True)]
    # Ray's notice of the lost node must not be among what was printed.
    assert json.loads(cluster("-c", NODE_FAILURE_SCRIPT, str(marker_path))) == expected
    assert marker_path.exists()


def test_a_cluster_that_requires_a_token_says_so(cluster, tmp_path):
    assert "token" in cluster("-m", "pyramid_cli", "odds", "--ray", status=2, HOME=str(tmp_path))


def test_an_address_with_no_cluster_is_refused_at_once(ray_on_loopback):
    with socket.socket() as silent:  # holds a port without listening on it
        silent.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{silent.getsockname()[1]}"
        for address, cause in [(dead, "no Ray cluster answers"), ("head", "HOST:PORT")]:
            command = [sys.executable, "-m", "pyramid_cli", "odds", "--ray", address]
            env = os.environ | ray_on_loopback
            result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
            assert result.returncode == 2
            assert cause in result.stderr
