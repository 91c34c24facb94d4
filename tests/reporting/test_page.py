import re
from html import unescape

import numpy as np
from pytest import approx
from servers import chromium
from sklearn.metrics import roc_auc_score

import stream_metrics as sm

MARKUP = '<img src="x">{{ 7*7 }}'
# Runs beside the page, which itself may run no script, and reports how the browser laid it out.
INSPECTOR = """<iframe src="page.html" width="%d" height="800" onload="
  const page = this.contentDocument, root = page.documentElement;
  const clipped = [...page.querySelectorAll('figure text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
  });
  document.body.append(`[figures=${page.querySelectorAll('figure').length} clipped=${clipped.length}`
    + ` overflow=${root.scrollWidth - root.clientWidth}`
    + ` cards=${getComputedStyle(page.querySelector('.cards')).display}]`)
"></iframe>"""


def test_the_page_has_every_part_and_loads_nothing(render, log):
    page = render(log.state, "html", costs=(1, 5))
    parts = ["Recall (sensitivity)", "95% interval", "Of the positive rows, the share that were found."]
    parts += ["Confusion matrix", "ROC curve", "Calibration", "Cheapest threshold", "Slices", "Over time"]
    assert [part for part in parts if part not in page] == []
    assert not re.search(r"src=|href=|url\(|@import|<script|<link|https?:", page)


def test_the_drawn_roc_curve_encloses_the_auc(render, log):
    path = re.search(r'ROC curve.*?class="stroke" d="M([^"]+)"', render(log.state, "html"), re.S)[1]
    x, y = np.array([point.split(",") for point in path.split()], float).T
    area = np.trapezoid((y[0] - y) / np.ptp(y), (x - x[0]) / np.ptp(x))
    assert area == approx(roc_auc_score(log.true, log.score), abs=1e-3)


def test_labels_and_slice_names_stay_text(render):
    window = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(pos_label=MARKUP), MARKUP), span=None, step="1d")
    window.update_many([MARKUP, "b"], [MARKUP, MARKUP], at=[1e9, 1e9 + 86400], by=[MARKUP, "b"])
    for page in (render(window, "html"), window._repr_html_()):
        assert "<img" not in page and MARKUP in unescape(page)


def test_chromium_lays_it_out_on_a_desk_and_on_a_phone(render, log, many_classes, require, tmp_path):
    frames = ""
    for name, state in (("binary", log.state), ("many", many_classes)):
        (tmp_path / f"{name}.html").write_text(render(state, "html"), encoding="utf-8")
        frames += "".join(INSPECTOR.replace("page.html", f"{name}.html") % width for width in (1200, 380))
    (tmp_path / "frames.html").write_text(frames)
    dom = chromium(require(program="chromium"), tmp_path, "--dump-dom", (tmp_path / "frames.html").as_uri())
    found = sorted(re.findall(r"\[figures=(\d+) ([^]]+)]", dom))
    assert found == [(figures, "clipped=0 overflow=0 cards=grid") for figures in "0099"]
