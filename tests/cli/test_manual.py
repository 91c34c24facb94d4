"""The sessions in the command's manual, and its example, give what they show."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from sklearn.metrics import f1_score

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["command.md", "logs.md", "states.md", "gates.md"])
def test_sessions(run, page):
    """`cat` makes the file that it shows. Of a command's output, the page may leave lines out as `...`."""
    sessions = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(sessions).replace("\\\n", ""), re.MULTILINE)
    assert steps
    for command, shown in steps:
        program, *words = shlex.split(command)
        if program == "cat":
            Path(words[0]).write_text(shown)
            continue
        done = run("", *words)
        assert done.code == (3 if "Requirement failed" in shown else 0), done.err
        for line in shown.splitlines():
            assert " ".join(line.strip(".").split()) in " ".join((done.err + done.out).split()), command


def test_a_language_models_answers():
    example = runpy.run_path(str(ROOT / "examples" / "language_model_answers.py"))
    f1 = f1_score(list("ABCABCCB"), list("ABC???C?"), labels=list("ABC"), average="macro")
    expected = pytest.approx({"accuracy": 0.5, "macro_f1": f1})
    assert example["in_python"]() == expected and example["with_the_command"]() == expected
