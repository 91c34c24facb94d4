"""A real classifier's predictions, counted in shards and merged."""

import stream_metrics as sm

SHARDS = 4
STORY = (
    "A logistic regression learns to spot phishing sites from River's Phishing data set, predicting each "
    f"site before it sees the answer. {SHARDS} shards count the predictions apart; this is their sum."
)


def demo_state() -> sm.Evaluation:
    from river import datasets, linear_model, optim, preprocessing

    model = preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(0.1))
    template = sm.Evaluation(
        sm.ConfusionMatrix(pos_label="phishing"), sm.ScoreHistogram(pos_label="phishing")
    )
    shards = [template.empty() for _ in range(SHARDS)]
    names = {True: "phishing", False: "safe"}
    for row, (features, is_phishing) in enumerate(datasets.Phishing()):
        score = model.predict_proba_one(features)[True]
        shards[row % SHARDS].update(names[is_phishing], names[score >= 0.5], score=score)
        model.learn_one(features, is_phishing)
    return sum(shards, template)
