import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
OPTIONAL = {"dask": "distributed", "gunicorn": "gunicorn", "kafka": "confluent_kafka", "spark": "pyspark"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(example, require, tmp_path):
    for word, module in OPTIONAL.items():
        if word in example.stem:
            require(module=module)
    done = subprocess.run(
        [sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout
