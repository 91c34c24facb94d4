"""Count a folder of Parquet logs on a Dask cluster, by country, and get the same bits as one pass."""

import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import stream_metrics as sm
from stream_metrics.dask import accumulate


def main():
    rng, rows = np.random.default_rng(0), 200_000
    log = pd.DataFrame({"fraud": rng.random(rows) < 0.05, "country": rng.choice(["DE", "FR", "IT"], rows)})
    log["flagged"] = log.fraud ^ (rng.random(rows) < np.where(log.country == "IT", 0.1, 0.02))
    log["amount"] = rng.lognormal(4, size=rows)
    template = sm.Sliced(sm.ConfusionMatrix(), by="country")

    # For a real cluster, give Client its scheduler's address instead.
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with client, tempfile.TemporaryDirectory() as folder:
        dd.from_pandas(log, npartitions=8).to_parquet(folder)
        counted = accumulate(dd.read_parquet(folder), template, y_true="fraud", y_pred="flagged", w="amount")

    one_pass = template.empty()
    one_pass.update_many(log.fraud, log.flagged, log.amount, by=log.country)
    assert counted == one_pass
    for country, matrix in counted.items():
        print(f"{country}: {matrix.recall():.1%} of the money lost to fraud was flagged")


if __name__ == "__main__":  # Worker processes import this file.
    main()
