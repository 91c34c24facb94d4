"""One small object of every kind that can be stored. The fixtures were saved from these, and never change."""

import stream_metrics as sm

NOON = 1_714_564_800
Y, P, W = [1, 0, 1, 1, 0, 0], [1, 0, 0, 1, 1, 0], [1, 0.1, 2.5, 1e-9, 1e12, 0]
SCORES = [0.9, 0.2, 0.45, 0.999, 0.6, 1e-20]
AT = [NOON + 3600 * hour for hour in (0, 1, 2, 2, 3, 3)]
BY = ["FR", "DE", None, "FR", 7, "FR"]


def filled(accumulator, *columns, **context):
    accumulator.update_many(*columns, **context)
    return accumulator


def every_kind():
    cm, pets = sm.ConfusionMatrix(), ["cat", "dog", "hen"]
    chances = [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.1, 0.1, 0.8]]
    declared = sm.ConfusionMatrix(["ok", "é"], pos_label="é", missing="skip")
    return {
        "matrix": filled(cm.empty(), [*Y, 2**70], [*P, -1]),
        "matrix_weighted": filled(cm.empty(), Y, P, W),
        "matrix_declared": filled(declared, ["é", None, "ok"], ["é", "ok", "é"]),
        "scores": filled(sm.ScoreHistogram(), Y, SCORES),
        "scores_coarse": filled(sm.ScoreHistogram(max_bins=4), Y, SCORES, W),
        "multiclass": filled(sm.MulticlassScores(pets), pets, chances),
        "multilabel": filled(sm.MultilabelConfusion(), [{"a", "b"}, set()], [{"a"}, {"c"}], [1, 0.5]),
        "sliced": filled(sm.Sliced(cm, by="country"), Y, P, by=BY),
        "window": filled(sm.TimeWindow(sm.Sliced(cm, by="k"), span="3h", step="1h"), Y, P, at=AT, by=BY),
        "rolling": filled(sm.Rolling(sm.TimeWindow(cm, span=None, step="1d"), 4), Y, P, W, at=AT),
        "evaluation": sm.Evaluation(filled(cm.empty(), Y, P), filled(sm.ScoreHistogram(), Y, SCORES)),
        "matrix_unanswered": filled(sm.ConfusionMatrix(ignore=-1, unanswered="?"), [*Y, -1], ["?", *P]),
        "calendar": filled(
            sm.TimeWindow(sm.Sliced(sm.Evaluation(), by="k"), span="2mo", step="1mo", tz="Asia/Kolkata"),
            *(Y, P),
            score=SCORES,
            at=AT,
            by=BY,
        ),
        "evaluation_multiclass": filled(
            sm.Evaluation(scores=sm.MulticlassScores(pets)), pets, pets[::-1], score=chances
        ),
        "alarm": filled(sm.Alarm("recall", below=0.9), Y, P),
        "comparison": filled(sm.Comparison("v1", "v2"), Y, {"v1": P, "v2": P[::-1]}, W),
        "predictions": filled(sm.Predictions(max_bins=4), y_pred=P, score=SCORES),
        "matrix_squares": filled(cm.empty(), Y, P, W),
        "score_comparison": filled(sm.ScoreComparison("v1", "v2", max_bins=4), Y, {"v1": SCORES, "v2": W}),
        "multilabel_scores": filled(sm.MultilabelScores(pets), [{"cat", "hen"}, set(), {"dog"}], chances),
        "clustered": filled(
            sm.Clustered(sm.Evaluation()), Y, P, W, score=SCORES, cluster=[7, "a", 7, 2, "a", 9]
        ),
    }
