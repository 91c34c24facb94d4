"""Draw the README's picture from the demo's counts: python examples/pictures.py docs/demo.png"""

import sys

from matplotlib import pyplot

from stream_metrics import plot
from stream_metrics._cli.demo import demo_state  # Any accumulator of your own goes in its place.

state = demo_state()
figure, (left, middle, right) = pyplot.subplots(
    1, 3, figsize=(13, 4), layout="compressed", gridspec_kw={"wspace": 0.1}
)
plot.confusion_matrix(state, ax=left)
plot.roc_curve(state, ax=middle)
plot.cost(state, fp=1, fn=5, ax=right)

path = sys.argv[1] if len(sys.argv) > 1 else "demo.png"
figure.savefig(path, dpi=120, bbox_inches="tight")
print(f"Wrote {path}")
