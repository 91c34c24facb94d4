import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.metrics import f1_score, jaccard_score

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
OPTIONAL = {
    "dask": "distributed",
    "gunicorn": "gunicorn",
    "kafka": "confluent_kafka",
    "spark": "pyspark",
    "torch": "torch",
}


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


def test_the_pytorch_loops_leave_out_padding_and_void_pixels(require):
    require(module="torch")
    import torch

    example = runpy.run_path(str(EXAMPLES[0].with_name("pytorch_evaluation.py")))

    def rows(batches, axis, left_out):
        truth = torch.cat([truth.ravel() for _, truth in batches])
        predicted = torch.cat([logits.argmax(axis).ravel() for logits, _ in batches])
        assert (truth == left_out).any()
        return truth[truth != left_out], predicted[truth != left_out]

    tags, masks, model = example["tagging_batches"](), example["segmentation_batches"](), torch.nn.Identity()
    entities = {"average": "micro", "labels": [1, 2, 3, 4]}
    f1 = example["evaluate_tagger"](model, tags).f1(**entities)
    assert f1 == pytest.approx(f1_score(*rows(tags, -1, -100), **entities))
    iou = example["evaluate_segmenter"](model, masks).jaccard(average="macro")
    assert iou == pytest.approx(jaccard_score(*rows(masks, 1, 255), average="macro"))
