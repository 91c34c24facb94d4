"""Race two River models on one stream, and stop as soon as one is surely the better.

Run: python examples/river_race.py
"""

from river import datasets, linear_model, preprocessing, tree

import stream_metrics as sm

models = {
    "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "tree": tree.HoeffdingTreeClassifier(),
}
# A tree that has learnt nothing predicts None, and that row is then left out for both models.
trial = sm.Comparison(*models, missing="skip")

for x, y in datasets.Bananas():
    trial.update(y, {name: model.predict_one(x) for name, model in models.items()})
    for model in models.values():
        model.learn_one(x, y)
    # Unlike an interval or a p-value, this may be read after every row.
    if winner := trial.winner("accuracy", false_alarm=0.05):
        print(f"{winner} wins after {trial.n:,} rows.")
        break
else:
    print(f"{trial.n:,} rows cannot tell the models apart.")

for name in models:
    print(f"{name:>8}: accuracy {trial[name].accuracy():.1%}")
