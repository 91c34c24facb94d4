"""The answer to a scrape, in Prometheus's text format.

prometheus_client checks and escapes each label anew for every sample, which at 500 slices takes as long as
working all the metrics out. Here each set of labels is written once for all the names that have it.
"""

import gzip
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from .exposition import Labels, Series, help_for

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def answering(read: Callable[[], Iterable[tuple[Labels, Series]]]) -> WSGIApplication:
    """`read` gives gauges, each with the labels that come before its own."""

    def answer(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        body = _text(read(), parse_qs(environ.get("QUERY_STRING", "")).get("name[]", ())).encode()
        headers = [("Content-Type", "text/plain; version=0.0.4; charset=utf-8")]
        if "gzip" in environ.get("HTTP_ACCEPT_ENCODING", ""):
            body, headers = gzip.compress(body, 1), [*headers, ("Content-Encoding", "gzip")]
        start_response("200 OK", headers)
        return [body]

    return answer


def _text(found: Iterable[tuple[Labels, Series]], wanted: Collection[str]) -> str:
    families: dict[str, list[str]] = defaultdict(list)
    labelled, written = None, []
    for shared, (name, labels, values) in found:
        if wanted and f"stream_metrics_{name}" not in wanted:
            continue
        if labels is not labelled:
            labelled, written = labels, [_labels(shared | own) for own in labels]
        front = f"stream_metrics_{name}"
        families[name] += [
            f"{front}{own} {float(value)!r}\n" for own, value in zip(written, values, strict=True)
        ]
    text = "".join(
        f"# HELP stream_metrics_{name} {help_for(name)}\n# TYPE stream_metrics_{name} gauge\n{''.join(lines)}"
        for name, lines in families.items()
    )
    return text.replace(" nan\n", " NaN\n").replace(" inf\n", " +Inf\n").replace(" -inf\n", " -Inf\n")


def _labels(labels: Labels) -> str:
    return (
        "{"
        + ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in sorted(labels.items()))
        + "}"
    )
