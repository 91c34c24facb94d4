"""Values that pickle by the name of their class. The release wrote fixtures/values_v1.pickle from these."""

import tempfile
from pathlib import Path

import stream_metrics as sm


def refusal(labels):
    try:
        sm.ConfusionMatrix().update_many([1, 1], labels)
    except ValueError as error:
        return error


def values():
    cm, scores = sm.ConfusionMatrix.from_counts(tp=3, fp=1, fn=2, tn=4), sm.ScoreHistogram()
    scores.update_many([0, 1, 1], [0.25, 0.5, 0.75])
    with tempfile.TemporaryDirectory() as folder, sm.Monitor(Path(folder, "m.db"), cm) as monitor:
        monitor.record_prediction("a", 1)
        coverage = monitor.coverage()
    names = (
        "Accumulator Alarm ConfusionMatrix Evaluation Monitor MulticlassScores MultilabelConfusion Rolling"
    )
    names += " ScoreHistogram Sliced TimeWindow from_dict load save table"
    return {
        "results": [cm.counts(), cm.interval("recall"), coverage],
        "curves": [scores.roc_curve(), scores.pr_curve(), scores.calibration_curve()],
        "errors": [refusal([1, 0.5]), refusal([1, b"x"])],
        "names": [getattr(sm, name) for name in names.split()],
        "methods": [
            sm.ConfusionMatrix.mcc,
            sm.ScoreHistogram.roc_auc,
            sm.ConfusionMatrix.merge,
            sm.Sliced.total,
        ],
    }
