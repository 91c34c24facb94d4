"""What is stored opens whole, and what is damaged is refused."""

import io
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laws import every_reading
from released_values import values
from stored import every_kind

import stream_metrics as sm
from stream_metrics._state.saved import _KINDS

TESTS = Path(__file__).parent.parent
VERSION_1 = TESTS / "fixtures" / "states_v1"
OBJECTS = every_kind()
# An alarm's evidence is a float that another processor may round otherwise.
EXACT = [name for name in OBJECTS if name != "alarm"]


def test_every_kind_has_a_fixture():
    assert {json.loads(path.read_text())["kind"] for path in VERSION_1.glob("*.json")} == set(_KINDS)


@pytest.mark.parametrize("name", OBJECTS)
def test_version_1_opens_whole(name):
    loaded = sm.load(VERSION_1 / f"{name}.json")
    # The release's pickles hold a state's dict, and later ones arrays. New kinds have only the second.
    pickles = [pickle.loads(path.read_bytes()) for path in VERSION_1.glob("*.pickle")]
    pickled = [kinds[name] for kinds in pickles if name in kinds]
    assert pickled and all(each == loaded for each in pickled)
    saved, fresh = loaded.to_dict(), OBJECTS[name].to_dict()
    if "squares" not in saved:  # It is from before the squares of weights were kept.
        fresh.pop("squares", None)
    assert saved == fresh if name in EXACT else repr(loaded) == repr(OBJECTS[name])


def test_values_that_the_release_pickled_open_and_new_ones_name_public_homes():
    now = values()
    assert repr(pickle.loads((TESTS / "fixtures" / "values_v1.pickle").read_bytes())) == repr(now)
    del now["methods"]
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Noting(io.BytesIO(pickle.dumps([now, OBJECTS]))).load()
    assert {module for module in modules if module.startswith("stream_metrics")} == {"stream_metrics"}


def test_both_back_ends_write_the_same_state():
    code = """
import json, numpy as np, stream_metrics as sm, stored
y, p = np.random.default_rng(0).integers(0, 300, (2, 20_000))
w = 1.001 ** (y * 40) * 1e-9
more = [stored.filled(sm.ConfusionMatrix(), y, p, w), stored.filled(sm.ScoreHistogram(), y > 99, p / 300, w)]
more.append(stored.filled(sm.ScoreHistogram(), y > 99, y * p / 9e4, w))
print(sm.backend, json.dumps([state.to_dict() for state in [*stored.every_kind().values(), *more]]))"""

    def run(backend):
        env = os.environ | {"STREAM_METRICS_BACKEND": backend, "PYTHONPATH": str(TESTS)}
        return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split(" ", 1)

    (twin, twin_states), (_, default_states) = run("numpy"), run("")
    assert twin == "numpy" and twin_states == default_states


def places(value, path=()):
    yield path
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from places(child, (*path, key))


JUNK = st.sampled_from(
    [None, True, -1, 0, 1, 2, 0.5, 2**63, 10**40, "", "x", "-1", "1", [], [0], {}, float("nan")]
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", OBJECTS)
@settings(max_examples=120)
@given(data=st.data())
def test_a_changed_state_is_read_as_it_stands_or_refused(name, data):
    state = holder = OBJECTS[name].to_dict()
    *path, last = data.draw(st.sampled_from(list(places(state))[1:]))
    for key in path:
        holder = holder[key]
    if data.draw(st.booleans()):
        del holder[last]
    else:
        holder[last] = data.draw(JUNK)
    try:
        loaded = sm.from_dict(state)
    except ValueError as error:
        assert "damaged" in str(error) or "upgrade" in str(error)
    else:
        assert loaded.to_dict() == state
        if isinstance(loaded, sm.Accumulator):
            assert every_reading(loaded) == every_reading(pickle.loads(pickle.dumps(loaded)))


@pytest.mark.parametrize(
    "change",
    [{"n": 1}, {"rows": [9, 1, 1, 2, 1]}, {"pred": [1, 1, 1, 2, 0]}, {"labels": [-1, 0, 1, "x"]}, {"x": 1}],
)
def test_a_matrix_that_contradicts_itself_is_refused(change):
    with pytest.raises(ValueError, match="damaged"):
        sm.from_dict(OBJECTS["matrix"].to_dict() | change)


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"y,p\n1,1\n", b"\x80\x04K\x01.", b"[" * 100_000])
def test_a_file_that_is_no_state_is_named(content, tmp_path):
    (tmp_path / "odd.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"odd\.json.*damaged"):
        sm.load(tmp_path / "odd.json")


def test_a_newer_state_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        sm.from_dict(OBJECTS["matrix"].to_dict() | {"version": 2})


def test_wrappers_nest_only_so_deep():
    nest = sm.ConfusionMatrix()
    with pytest.raises(ValueError, match="8 deep"):
        for depth in range(9):
            nest = sm.Sliced(nest, by=f"k{depth}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_failed_save_leaves_the_old_file(tmp_path):
    sm.save(OBJECTS["matrix"], tmp_path / "state.json")
    code = """
import resource, stream_metrics as sm
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
sm.save(sm.ConfusionMatrix(), "state.json")"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "File too large: 'state.json'" in done.stderr
    assert sm.load(tmp_path / "state.json") == OBJECTS["matrix"] and len(list(tmp_path.iterdir())) == 1


def test_the_missing_policy_is_not_state():
    lenient = sm.Sliced(sm.ConfusionMatrix(missing="skip"), by="k")
    strict = sm.from_dict(lenient.to_dict())
    assert lenient == strict
    for keeps in (
        pickle.loads(pickle.dumps(lenient)),
        sm.from_dict(strict.to_dict(), "skip"),
        lenient + strict,
    ):
        keeps.update(None, 1, by="a")
        assert keeps.skipped == 1
    with pytest.raises(ValueError, match="missing"):
        (strict + keeps).update(None, 1, by="a")
