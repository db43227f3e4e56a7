import importlib
import linecache
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from pyramid_agents.importing import compute_code_digest, import_object
from pyramid_env import PyramidError

FILES = {
    "learner.py": '''
import dataclasses, enum, functools, math, os, time, typing
import learner_helpers
from learner_helpers import scale

RATE, START = 0.1, time.time() + os.getpid()
DEADLINE = START + 60
OPTIONS = dict(depth=3, names={"a", "b", "c"})
LOG, CALLS = [], 0

class Mode(enum.Enum):
    FAST = 11

class Pair(typing.NamedTuple):
    size: int = 12

@dataclasses.dataclass
class Config:
    width: int = 64
    layers: list = dataclasses.field(default_factory=lambda: [13])

class Base:
    @property
    def bias(self):
        return 14

class Net(Base):
    """A network."""
    gain = 15

    def forward(self, x):
        return x * self.gain + self.bias

@functools.cache
def get_offset():
    return 16

def train(task: "Task", seed, epochs=17):
    """Train."""
    global CALLS
    from learner_lazy import finish
    CALLS += 1
    LOG.append(DEADLINE)
    total = Net().forward(RATE) + Config().width + OPTIONS["depth"] + get_offset()  # a comment
    return finish(scale(total), learner_helpers.shift(math.pi), Mode.FAST, Pair())

def unreachable():
    return 90
''',
    "learner_helpers.py": "def scale(x): return 18 * x\ndef shift(x): return x + 19\nUNUSED = 91",
    "learner_lazy.py": "def finish(*values): return 20\ndef unused(): return 92",
}


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


def digest_files(old="", new=""):
    assert not old or sum(source.count(old) for source in FILES.values()) == 1
    for name, source in FILES.items():
        Path(name).write_text(source.replace(old, new))
    return compute_code_digest(import_object("learner:train"))


@pytest.mark.parametrize(
    "old, new",
    [
        *((str(number), "77") for number in range(11, 21)),
        ("0.1", "0.2"),
        ("+ 60", "+ 61"),
        ("depth=3", "depth=4"),
        ("= 64", "= 32"),
        ("x * self.gain", "x / self.gain"),
        ("math.pi", "math.e"),
    ],
)
def test_an_edit_to_reachable_code_changes_the_digest(old, new):
    assert digest_files() != digest_files(old, new)


@pytest.mark.parametrize(
    "old, new",
    [
        *((str(number), "77") for number in range(90, 93)),
        ("# a comment", "# another\n\n"),
        ('"""Train."""', ""),
        ("A network.", "The network."),
        ('task: "Task", seed', "\n    task,\n    seed: int"),
        ("class Mode", "# moved down\n\nEXTRA = 1\nclass Mode"),
    ],
)
def test_comments_formatting_and_unreachable_code_leave_the_digest_unchanged(old, new):
    assert digest_files() == digest_files(old, new)


def test_running_the_code_leaves_the_digest_unchanged():
    expected, train = digest_files(), import_object("learner:train")
    train(None, 0)
    assert compute_code_digest(train) == expected


def test_the_digest_is_the_same_in_every_process_and_python_version():
    assert digest_files()[:16] == "7f69c769e93c1568"


def test_a_function_whose_file_was_edited_is_refused_unless_only_comments_changed():
    expected, train = digest_files(), import_object("learner:train")
    Path("learner.py").write_text("# new\n" + FILES["learner.py"].replace("Train.", "Fit."))
    assert compute_code_digest(train) == expected
    Path("learner.py").write_text(FILES["learner.py"].replace("math.pi", "math.tau"))
    with pytest.raises(PyramidError, match=r"train in .*learner\.py was edited"):
        compute_code_digest(train)
    assert compute_code_digest(importlib.reload(sys.modules["learner"]).train) != expected


@pytest.mark.parametrize("has_source", [True, False])
def test_running_a_notebook_cell_again_changes_the_digest_only_if_its_code_changed(has_source):
    namespace, digests = {"__name__": "__main__"}, []
    cells = [
        "RATE = 1\ndef scale(x): return RATE * x\ndef train(task, seed): return scale(seed)",
        "# a comment\ndef scale(x):\n    return RATE * x",
        "RATE = 2",
        "def scale(x): return RATE + x",
    ]
    for index, cell in enumerate(cells):
        name = f"<cell {index} {has_source}>"
        if has_source:
            linecache.cache[name] = (len(cell), None, cell.splitlines(True), name)
        exec(compile(cell, name, "exec"), namespace)
        digests.append(compute_code_digest(namespace["train"]))
    assert digests[0] == digests[1] and len(set(digests)) == 3


def make_closure(rate):
    return lambda task, seed: rate


def train_at_rate(task, seed, rate):
    return rate


class Learner:
    def __init__(self, rate):
        self.rate, self.history = rate, []

    def __call__(self, task, seed):
        self.history.append(seed)


@pytest.mark.parametrize(
    "make_learner", [make_closure, Learner, lambda rate: partial(train_at_rate, rate=rate)]
)
def test_bound_values_count(make_learner):
    first, same, other = map(make_learner, [0.1, 0.1, 0.2])
    same(None, 0)
    assert compute_code_digest(first) == compute_code_digest(same) != compute_code_digest(other)


SCRIPT = """
import pathlib, time
import learner_helpers
from pyramid_agents.importing import compute_code_digest
from pyramid_env.support.parallel import call_in_new_process

START = time.time()
DEADLINE = START + 60

class Learner:
    def __call__(self, task, seed):
        return learner_helpers.scale(DEADLINE)

def digest_imports(learner):
    return compute_code_digest(learner, imported_only=True)

expected = digest_imports(Learner())
print(call_in_new_process(digest_imports, Learner()) == expected)
pathlib.Path("learner_helpers.py").write_text("def scale(x): return x")
print(call_in_new_process(digest_imports, Learner()) == expected)
"""


@pytest.mark.slow
def test_a_worker_can_tell_whether_a_scripts_imports_were_edited():
    digest_files()
    Path("script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "False"], result.stderr
