"""Scoring a language model on multiple-choice questions, when some replies are no answer.

The replies are made up. Skipping those that give no letter would make this model look perfect.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import stream_metrics as sm

CHOICES = ["A", "B", "C"]
REPLIES = [
    ("A", "A"),
    ("B", "The answer is (B)."),
    ("C", "Answer: C"),
    ("A", "I am not able to help with that."),
    ("B", "The answer is (E)."),
    ("C", None),  # The request timed out.
    ("C", "C."),
    ("B", "Let me think step by step. First,"),
]


def letter_in(reply):
    found = re.search(r"\b([A-Z])\)?\.?$", reply or "")
    return found and found[1]


def in_python():
    matrix = sm.ConfusionMatrix(CHOICES, unanswered="no answer")
    for truth, reply in REPLIES:
        letter = letter_in(reply)
        matrix.update(truth, letter if letter in CHOICES else "no answer")
    return {"accuracy": matrix.accuracy(), "macro_f1": matrix.f1(average="macro")}


def with_the_command():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "answers.jsonl")
        log.write_text("".join(json.dumps({"gold": y, "answer": letter_in(r)}) + "\n" for y, r in REPLIES))
        options = "--true gold --pred answer --class A --class B --class C --format json"
        command = [sys.executable, "-m", "stream_metrics", "report", log, *options.split()]
        metrics = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["metrics"]
    return {name: metrics[name] for name in ("accuracy", "macro_f1")}


if __name__ == "__main__":
    print("In Python:       ", in_python())
    print("With the command:", with_the_command())
