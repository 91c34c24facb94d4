"""On either engine, `accumulate` gives the state that one pass gives. One file, so that each starts once."""

import os
import signal
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix

import stream_metrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

LABELS = {"y_true": "truth", "y_pred": "guess"}
CUTS = [0, 1, 400, 400, 950]  # The first and the fourth partition are empty.


def make_log(rows=1200):
    rng = np.random.default_rng(0)
    # The night on which the Spark session's zone skips an hour.
    start = pd.Timestamp("2024-03-10", tz="UTC")
    return pd.DataFrame(
        {
            "truth": rng.integers(2, size=rows),
            "guess": rng.integers(2, size=rows),
            "score": rng.random(rows),
            "weight": rng.lognormal(sigma=4, size=rows) * (rng.random(rows) > 0.05),
            "country": rng.choice(np.array(["FR", "fr", "NA", None]), rows),
            "device": rng.integers(3, size=rows),
            "time": start + pd.to_timedelta(rng.integers(10 * 3600 * 10**6, size=rows), "us"),
        }
    )


LOG = make_log()


def one_pass(template, *columns, **context):
    counted = template.empty()
    counted.update_many(*columns, **context)
    return counted


def test_counts_equal_scikit_learns(engine):
    counted = engine.accumulate(engine.frame(LOG, CUTS), sm.ConfusionMatrix(), **LABELS)
    assert counted.to_numpy().tolist() == confusion_matrix(LOG.truth, LOG.guess).tolist()


@pytest.mark.parametrize("parts", [1, 10])
def test_weights_agree_to_the_bit(engine, parts):
    frame = engine.frame(LOG, range(0, len(LOG), len(LOG) // parts)[1:])
    counted = engine.accumulate(frame, sm.ConfusionMatrix(), **LABELS, w="weight")
    assert counted == one_pass(sm.ConfusionMatrix(), LOG.truth, LOG.guess, LOG.weight)


@pytest.mark.parametrize("w", [None, "weight"])
def test_a_window_of_slices(engine, w):
    template = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), by=("nation", "device")), span="6h", step="1h")
    log, by = LOG.sort_values("time", ignore_index=True), {"device": "device", "nation": "country"}
    counted = engine.accumulate(engine.frame(log, CUTS), template, **LABELS, w=w, by=by, at="time")
    keys = {"nation": log.country, "device": log.device}
    assert counted == one_pass(template, log.truth, log.guess, w and log[w], at=log.time, by=keys)
    assert counted.expired and next(iter(counted.buckets())) == datetime(2024, 3, 10, 4, tzinfo=UTC)


def test_weights_from_the_whole_range(engine):
    weights = np.r_[1e-12, 1, 2**-12, 3e18, 10 ** np.random.default_rng(1).uniform(-12, 15, len(LOG) - 4)]
    counted = engine.accumulate(
        engine.frame(LOG.assign(w=weights), CUTS), sm.ConfusionMatrix(), **LABELS, w="w"
    )
    assert counted == one_pass(sm.ConfusionMatrix(), LOG.truth, LOG.guess, weights)


@pytest.mark.parametrize("w", [None, "device"])
def test_the_result_of_a_group_by(engine, w):
    groups = LOG.groupby(["truth", "guess", "device"]).size().reset_index(name="count")
    counted = engine.accumulate(engine.frame(groups, [5]), sm.ConfusionMatrix(), **LABELS, w=w, count="count")
    assert counted == one_pass(sm.ConfusionMatrix(), LOG.truth, LOG.guess, w and LOG[w])


def test_predictions_and_scores_in_one_state(engine):
    template = sm.Sliced(sm.Evaluation(), by="country")
    counted = engine.accumulate(engine.frame(LOG, CUTS), template, **LABELS, score="score")
    assert counted == one_pass(template, LOG.truth, LOG.guess, score=LOG.score, by=LOG.country)


def test_two_models_and_none_of_the_truth(engine):
    frame, trial = engine.frame(LOG, CUTS), sm.Comparison("old", "new")
    counted = engine.accumulate(frame, trial, y_true="truth", y_pred={"new": "device", "old": "guess"})
    assert counted == one_pass(trial, LOG.truth, {"old": LOG.guess, "new": LOG.device})
    counted = engine.accumulate(frame, sm.Predictions(), y_pred="guess", score="score")
    assert counted == one_pass(sm.Predictions(), y_pred=LOG.guess, score=LOG.score)


@pytest.mark.parametrize("w", [None, "weight"])
def test_clusters_that_span_partitions(engine, w):
    template, log = sm.Clustered(sm.ConfusionMatrix()), LOG.assign(patient=np.arange(len(LOG)) % 70)
    counted = engine.accumulate(engine.frame(log, CUTS), template, **LABELS, w=w, cluster="patient")
    assert counted == one_pass(template, log.truth, log.guess, w and log[w], cluster=log.patient)


def test_the_scores_of_two_models(engine):
    template, scores = sm.ScoreComparison("old", "new"), {"old": "score", "new": "weight"}
    counted = engine.accumulate(engine.frame(LOG, CUTS), template, y_true="truth", score=scores)
    assert counted == one_pass(template, LOG.truth, {"old": LOG.score, "new": LOG.weight})


@pytest.mark.parametrize("naive", [False, True])
def test_local_steps(engine, naive):
    template = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="40m", tz="America/New_York")
    log = LOG.assign(time=LOG.time.dt.tz_localize(None)) if naive else LOG
    counted = engine.accumulate(engine.frame(log, CUTS), template, **LABELS, at="time")
    assert counted == one_pass(template, log.truth, log.guess, at=log.time)


def test_a_sink_counts_a_replayed_batch_once_and_a_new_query_too(session, tmp_path):
    from pyspark.errors import StreamingQueryException

    from stream_metrics.spark import sink

    def run(checkpoint, crashes=False):
        counts = sink(tmp_path / "counts", sm.ConfusionMatrix(), **LABELS)

        def each(frame, number):
            counts(frame, number)
            assert not crashes

        rows = session.readStream.schema("truth int, guess int").csv(str(tmp_path / "in"))
        stream = rows.writeStream.foreachBatch(each).option("checkpointLocation", str(tmp_path / checkpoint))
        stream.trigger(availableNow=True).start().awaitTermination()
        return counts

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("1,1\n" * 5)
    with pytest.raises(StreamingQueryException):
        run("first", crashes=True)
    assert run("first").total().n == 5
    counts = run("second")
    assert counts.total().n == 10
    with pytest.raises(ValueError, match="foreachBatch"):
        counts(session.createDataFrame([(1, 1)], ["truth", "guess"]), 0)
    with pytest.raises(ValueError, match="Cannot merge"):
        sink(tmp_path / "counts", sm.ConfusionMatrix(pos_label=0), **LABELS)
    stored = sink(Path(__file__).parent.parent / "fixtures" / "sink_v1.json", sm.ConfusionMatrix(), **LABELS)
    assert tuple(stored.total().counts()) == (3, 1, 2, 4)


SECONDS = (LOG.time - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
TIMES = {
    "another zone": LOG.time.dt.tz_convert("Asia/Kathmandu"),
    "naive": LOG.time.dt.tz_localize(None),
    "beside the epoch": pd.to_datetime(LOG.device - 1, unit="us").astype("datetime64[us]"),
    "dates": pa.array(LOG.device + 19_791, pa.int32()).cast(pa.date32()),
    "seconds": SECONDS.astype("int64"),
    "fractions that round to the next step": 1_710_028_800 - LOG.device * 4e-7,
}


@pytest.mark.parametrize("kind", TIMES)
def test_each_kind_of_time_lands_in_its_step(engine, kind):
    template = sm.TimeWindow(sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="40m"), span=None, step="1h")
    rows = {"truth": LOG.truth, "guess": LOG.guess, "time": TIMES[kind]}
    counted = engine.accumulate(engine.frame(rows), template, **LABELS, at="time")
    assert counted == one_pass(template, LOG.truth, LOG.guess, at=TIMES[kind])


def test_scores_that_coarsen_only_once_merged(engine):
    template = sm.Sliced(sm.ScoreHistogram(max_bins=256), by="device")
    counted = engine.accumulate(engine.frame(LOG, CUTS), template, y_true="truth", y_pred="score", w="weight")
    assert counted == one_pass(template, LOG.truth, LOG.score, LOG.weight, by=LOG.device)


@pytest.mark.parametrize("y_pred", ["both", ["0", "score"], ["1", "0"]], ids=["lists", "in order", "by name"])
def test_a_probability_for_each_class(engine, y_pred):
    template, square = sm.MulticlassScores([0, 1]), np.column_stack([1 - LOG.score, LOG.score])
    frame = engine.frame(LOG.assign(**{"0": 1 - LOG.score, "1": LOG.score}, both=list(square)), [400])
    counted = engine.accumulate(frame, template, y_true="truth", y_pred=y_pred)
    assert counted == one_pass(template, LOG.truth, square)


def test_lists_of_labels(engine):
    rows = {"truth": [["a", "b"], [], None, ["c"]], "guess": [["a"], ["b"], ["a"], ["c", "a"]]}
    template = sm.MultilabelConfusion(missing="skip")
    assert engine.accumulate(engine.frame(rows, [2]), template, **LABELS) == one_pass(
        template, *rows.values()
    )


@pytest.mark.parametrize("w", [None, "weight"])
def test_an_empty_frame_gives_an_empty_copy_of_a_used_template(engine, w):
    template = sm.ConfusionMatrix(pos_label=0)
    template.update(0, 1)
    assert engine.accumulate(engine.frame(LOG[:0]), template, **LABELS, w=w) == template.empty()
    assert template.n == 1


def test_partitions_that_see_different_classes(engine):
    rows = {"truth": ["a", "b", "c", "d"], "guess": ["a", "a", "e", "d"], "weight": [Decimal("0.5")] * 4}
    counted = engine.accumulate(engine.frame(rows, [1, 2, 3]), sm.ConfusionMatrix(), **LABELS, w="weight")
    assert counted == one_pass(sm.ConfusionMatrix(), rows["truth"], rows["guess"], [0.5] * 4)


@pytest.mark.parametrize("w", [None, "weight"])
def test_nullable_integers_keep_their_digits(engine, w):
    big = 2**60 + 1
    rows = {"truth": [big, None, None, 0, None], "guess": [big - 1, 0, 0, None, 0], "weight": [1] * 5}
    counted = engine.accumulate(engine.frame(rows, [4]), sm.ConfusionMatrix(missing="skip"), **LABELS, w=w)
    assert (counted.n, counted.skipped, counted[big, big - 1]) == (1, 4, 1)
    counted.update(None, 0)  # The result still has the template's policy.


def test_awkward_names_and_a_column_used_twice(engine):
    frame = engine.frame({"count": [0, 1, 1], "model.`v2`": [0, 0, 1]})
    template = sm.Sliced(sm.ConfusionMatrix(), by="count")
    counted = engine.accumulate(frame, template, y_true="count", y_pred="model.`v2`")
    assert counted == one_pass(template, [0, 1, 1], [0, 0, 1], by=[0, 1, 1])


WINDOW = sm.TimeWindow(sm.ConfusionMatrix(), span=None, step="100w")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"guess": [1, 0, 0.73]}, {}, r"^In a row with truth=1, guess=0.73: y_pred is 0.73, a fraction"),
        ({"truth": [1, 0, None]}, {}, r"^In a row with truth=None, guess=0: y_true is missing"),
        ({"weight": [1, 1, -2.5]}, {"w": "weight"}, r"^In a row with truth=1, guess=0, weight=-2.5: "),
        (
            {"time": [0, 0, None]},
            {"at": "time"},
            r"^In a row with truth=1, guess=0, time=None: at is missing",
        ),
        ({"time": [0, 0, 17 * 10**17]}, {"at": "time"}, r"time=1700000000000000000: .* epoch seconds"),
    ],
    ids=["fraction", "missing", "weight", "no time", "nanoseconds"],
)
def test_a_bad_row_reaches_the_driver_with_its_values(engine, change, options, message):
    frame = engine.frame({"truth": [1, 0, 1], "guess": [1, 0, 0]} | change, [1])
    with pytest.raises(ValueError, match=message):
        engine.accumulate(frame, WINDOW if "at" in options else sm.ConfusionMatrix(), **LABELS, **options)


def test_a_refused_merge_reaches_the_driver(engine):
    frame = engine.frame(LOG.sort_values("device", ignore_index=True), [600])
    with pytest.raises(ValueError, match=r"3 slices, more than 2; .* max_slices=2"):
        engine.accumulate(frame, sm.Sliced(sm.ConfusionMatrix(), "device", 2), **LABELS, w="weight")


def test_mistakes_fail_before_any_row_is_read(engine):
    frame, matrix = engine.frame(LOG), sm.ConfusionMatrix()
    for file in engine.folder.rglob("*.parquet"):
        file.unlink()
    two = sm.Sliced(matrix, by=("country", "device"))
    for template, options, kind, message in [
        (matrix, {"y_pred": "gues"}, ValueError, "y_pred is 'gues', .* did you mean 'guess'"),
        (matrix, {"w": "kilos"}, ValueError, "it has 'truth', 'guess'"),
        (matrix, {"y_true": frame["truth"]}, TypeError, "give the name of a column"),
        (matrix, {"y_pred": ["guess", "score"]}, TypeError, "takes the name of one column"),
        (matrix, {"by": "country"}, TypeError, "nothing here is sliced"),
        (matrix, {"at": "time"}, TypeError, "nothing here keeps time"),
        (WINDOW, {}, TypeError, "name it with at="),
        (two, {"by": "country"}, ValueError, "sliced by 'country', 'device', but by has 'country';"),
        (two, {"by": ["device", "truth"]}, ValueError, "a dict from each of them to its column"),
        (sm.Sliced(matrix, by="site"), {}, ValueError, "by is 'site', but the frame has no such column"),
        (sm.MulticlassScores([0, 1, 2]), {"y_pred": ["score"]}, ValueError, "for each of 0, 1, 2"),
        (sm.Sliced(sm.Rolling(matrix, 5), by="device"), {}, TypeError, "Rolling does not merge"),
        (sm.ConfusionMatrix, {}, TypeError, "give one accumulator"),
    ]:
        with pytest.raises(kind, match=message):
            engine.accumulate(frame, template, **LABELS | options)
    with pytest.raises(TypeError, match="update_many"):
        engine.accumulate(LOG, matrix, **LABELS)


def test_only_the_named_columns_are_read(engine):
    frame = engine.frame(LOG)
    (file,) = engine.folder.rglob("*.parquet")
    score = pq.read_metadata(file).row_group(0).column(2)
    with file.open("r+b") as damaged:
        damaged.seek(score.dictionary_page_offset)
        damaged.write(b"\xff" * score.total_compressed_size)
    with pytest.raises(OSError):
        pq.read_table(file, columns=["score"])
    assert engine.accumulate(frame, sm.ConfusionMatrix(), **LABELS, w="weight").n == len(LOG)


@pytest.mark.filterwarnings("ignore:Dask annotations")  # Dask says that it ignores them, but retries.
@pytest.mark.parametrize("fault", ["a task fails", "a worker is killed"])
def test_dask_recovers(client, tmp_path, fault):
    import dask
    import dask.dataframe as dd

    from stream_metrics.dask import accumulate

    marker = tmp_path / "struck"

    def strike_once(partition):
        if 1000 in partition.index and not marker.exists():
            marker.touch()
            if fault == "a worker is killed":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError("The disk hiccupped.")
        return partition

    frame = dd.from_pandas(LOG, npartitions=20)
    with dask.annotate(retries=int(fault == "a task fails")):
        failing = frame.map_partitions(strike_once, meta=frame.head(0))
        counted = accumulate(failing, sm.ConfusionMatrix(), **LABELS, w="weight")
    assert marker.exists()
    assert counted == one_pass(sm.ConfusionMatrix(), LOG.truth, LOG.guess, LOG.weight)
    client.wait_for_workers(2, timeout=120)


@pytest.mark.parametrize("w", [None, "weight"])
def test_spark_retries_a_task_that_fails_halfway(on_spark, tmp_path, w):
    marker = tmp_path / "struck"

    def strike_once(batches):
        for number, batch in enumerate(batches):
            if number == 4 and not marker.exists():
                marker.touch()
                raise OSError("The disk hiccupped.")
            yield batch

    frame = on_spark.frame(LOG, [300])
    counted = on_spark.accumulate(
        frame.mapInArrow(strike_once, frame.schema), sm.ConfusionMatrix(), **LABELS, w=w
    )
    assert marker.exists()
    assert counted == one_pass(sm.ConfusionMatrix(), LOG.truth, LOG.guess, w and LOG[w])


def test_spark_keeps_labels_apart_whatever_their_collation(on_spark):
    frame = on_spark.frame({"truth": ["a", "A"], "guess": ["a", "a"]})
    frame = frame.selectExpr("truth collate utf8_lcase as truth", "guess")
    assert list(on_spark.accumulate(frame, sm.ConfusionMatrix(), **LABELS).labels) == ["A", "a"]


def test_spark_ml_vectors_of_probabilities(on_spark):
    from pyspark.ml.functions import array_to_vector

    template, square = sm.MulticlassScores([0, 1]), [[0.75, 0.25], [0.5, 0.5]]
    frame = on_spark.frame({"truth": [0.0, 1.0], "guess": square}).withColumn(
        "guess", array_to_vector("guess")
    )
    assert on_spark.accumulate(frame, template, **LABELS) == one_pass(template, [0, 1], square)


def test_spark_adds_up_a_partition_too_large_for_one_table(session):
    from stream_metrics.spark import _TABLE_BYTES, accumulate

    rows = _TABLE_BYTES // 10_000 + 500
    frame = session.range(rows, numPartitions=1).selectExpr("repeat(string(id % 2), 10000) as long", "1 as w")
    assert accumulate(frame, sm.ConfusionMatrix(), y_true="long", y_pred="long", w="w").n == rows
