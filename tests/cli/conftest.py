import json
import signal
import sys
import warnings
from types import SimpleNamespace

import pytest

import stream_metrics as sm
from stream_metrics._cli.main import main
from stream_metrics._logs import grouped


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch, capsys):
    """The command, in this process. Its words are split at spaces; `more` are taken as they are."""

    def run(words, *more):
        monkeypatch.setattr(sys, "argv", ["stream-metrics", *words.split(), *map(str, more)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with pytest.raises(SystemExit) as stop, warnings.catch_warnings():
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def attempt(run, tmp_path):
    """`report` on a log with this content."""

    def attempt(content, options="--true y --pred p", *more, name="log.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run(f"report --format json --save state.json {options}", *more, name)

    return attempt


@pytest.fixture
def report(attempt):
    def report(*args, **options):
        done = attempt(*args, **options)
        assert done.code == 0, done.err
        done.json, done.state = json.loads(done.out), sm.load("state.json")
        return done

    return report


@pytest.fixture
def refusal(attempt):
    def refusal(*args, **options):
        done = attempt(*args, **options)
        assert (done.code, done.out) == (2, "")
        return done.err

    return refusal


@pytest.fixture
def small_lots(monkeypatch):
    """So that a short log has rows far down, in several lots."""
    monkeypatch.setattr(grouped, "LOT_CELLS", 300)
