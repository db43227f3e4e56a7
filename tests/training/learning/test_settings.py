from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyramid_env import PyramidError, Rules
from pyramid_training import Settings

NAMES = [setting.name for setting in fields(Settings)]


@pytest.fixture(scope="module")
def read_settings(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "run.toml"

    def read_text(text):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Settings.from_toml(path)

    return read_text


def test_a_file_may_be_written_as_people_write_it(read_settings):
    text = '\ufeff# mine\r\n\r\nRules = "Relaxed"\r\nlearning-rate = 1e-3\r\nsteps = 1e6\r\n'
    assert read_settings(text) == Settings(
        rules=Rules.parse("relaxed"), learning_rate=0.001, steps=10**6
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("widht = 3", "unknown setting 'widht'"),
        ("width = 0", "width must be an integer from 4"),
        ("gamma = nan", "gamma must be a number"),
        ("epochs = true", "epochs must be an integer"),
        ("minutes = 1\nsteps = 5", "not both"),
        ("batch_size = 64\nbatch-size = 32", "twice"),
        ("width 3", "line 1"),
        ("# nothing", "names no setting"),
        ("#" * (2**24 + 1), "more than 16,777,216"),
        ("a = " + "[" * 5000, "cannot read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_the_cause(read_settings, text, message):
    with pytest.raises(PyramidError, match=message):
        read_settings(text)


VALUES = st.one_of(
    st.integers().map(str),
    st.floats().map(str),
    st.sampled_from(["true", '"tut"', '"cuda"', "[1]", "{a = 1}", "2027-01-01", "9" * 5000]),
    st.text(),
)
LINES = st.lists(st.tuples(st.sampled_from(NAMES) | st.text(), VALUES).map(" = ".join), max_size=4)


@given(content=LINES.map("\n".join) | st.binary())
def test_any_file_gives_settings_that_can_be_saved_or_our_own_error(read_settings, content):
    try:
        settings = read_settings(content)
    except PyramidError as error:
        assert "run.toml" in str(error)
    else:
        assert Settings().changed(settings.as_dict()) == settings


def test_every_setting_is_in_the_manual():
    page = (Path(__file__).parents[3] / "docs" / "training.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"`{name}`" not in page] == []


def test_defaults_follow_the_network_and_choices_stay():
    cards = Settings(epochs=5).changed({"network": "cards"})
    assert cards == Settings(network="cards", epochs=5)
    assert cards.width != Settings().width


def test_a_network_is_named_by_its_class():
    assert Settings(network=Path).network == f"{Path.__module__}:Path"
    with pytest.raises(PyramidError, match="unknown network 'mlp'"):
        Settings(network="mlp")


def test_the_facts_are_refused_the_table_view():
    with pytest.raises(PyramidError, match="choose cards"):
        Settings(network="facts", view="table")


@pytest.mark.parametrize(
    "mixture", [{"Classic": 3, "tut": 1}, ["classic:3", "tut"], [(Rules(), 3), ["tut", "1.0"]]]
)
def test_a_mixture_may_be_a_dict_or_a_list(mixture):
    assert Settings(rules_mixture=mixture).rules_mixture == {"classic": 3, "tut": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rules_mixture": ["classic:0"]}, "weight of classic in rules_mixture must be a number"),
        ({"rules_mixture": ["classic:many"]}, "not 'many'"),
        ({"rules_mixture": ["classic", "classic,passes=3"]}, "has classic twice"),
        ({"rules_mixture": []}, "rules_mixture must be like"),
        ({"train_seeds": "5:5"}, "train_seeds: seeds must be"),
        ({"train_seeds": [2**40], "train_deals": 1}, "not both"),
    ],
)
def test_a_bad_mixture_or_pool_is_refused_with_the_cause(changes, message):
    with pytest.raises(PyramidError, match=message):
        Settings(**changes)


def test_a_gpu_s_defaults_are_larger_and_choices_stay():
    settings = Settings(network="cards", batch_size=100).changed({"device": "cuda"})
    assert (settings.envs, settings.batch_size) == (4096, 100)
