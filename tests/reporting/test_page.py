import re
import subprocess
from html import unescape

import numpy as np
from pytest import approx
from servers import chromium
from sklearn.metrics import f1_score, roc_auc_score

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
    parts += ["Confusion matrix", "ROC curve", "Calibration", "Cheapest", "Slices", "Over time"]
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


def test_the_best_points_name_their_thresholds(render, log):
    cuts = np.unique(log.score)
    best = float(cuts[np.argmax([f1_score(log.true, log.score >= cut) for cut in cuts])])
    assert f"Best F1, threshold near {best:.3g}" in render(log.state, "html")
    assert re.search(rf"^Best F1 +{best} ", render(log.state, "text"), re.M)


def test_long_names_that_differ_in_the_middle_stay_apart(render):
    names = ["a" * 40 + middle + "z" * 40 for middle in "xy"]
    state = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), "url"), span=None, step="1d")
    state.update_many([1] * 4, [1, 0] * 2, at=[0, 0, 86_400, 86_400], by=names * 2)
    page = render(state, "html")
    assert all(name in page for name in names) and len(set(re.findall(r"</i>(a+\.\..*?)<", page))) == 2


def test_the_print_has_every_number(render, require, tmp_path):
    state = sm.TimeWindow(sm.Sliced(sm.ConfusionMatrix(), "url"), span=None, step="1d")
    true, pred = np.divmod(np.arange(256), 16)
    for day in range(2):
        state.update_many(true, pred, count=500_000 + np.arange(256), at=day * 86_400, by="long" * 50)
    (page := tmp_path / "page.html").write_text(render(state, "html"), encoding="utf-8")
    chromium(require(program="chromium"), tmp_path, f"--print-to-pdf={tmp_path / 'page.pdf'}", page.as_uri())
    printed = subprocess.check_output([require(program="pdftotext"), tmp_path / "page.pdf", "-"], text=True)
    cells = re.findall(r"<td[^>]*>([0-9][0-9,.-]+)<", page.read_text("utf-8"))
    assert len(cells) > 300 and [cell for cell in cells if cell not in printed] == []
