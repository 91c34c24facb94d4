"""Metrics of one class against the rest. Each returns its numerator and its denominator."""

from math import inf

from .metric import Amount, Ratio, metric


@metric("Precision (PPV)", "ppv")
def precision(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the rows predicted positive, the share that are positive."""
    return tp, tp + fp


@metric("Recall (sensitivity)", "sensitivity", "tpr")
def recall(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the positive rows, the share that were found."""
    return tp, tp + fn


@metric("Specificity (TNR)", "tnr", unanswered="fp")
def specificity(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the negative rows, the share that were predicted negative."""
    return tn, tn + fp


@metric("Negative predictive value (NPV)")
def npv(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the rows predicted negative, the share that are negative."""
    return tn, tn + fn


@metric("F1 (Dice)")
def f1(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The harmonic mean of precision and recall; it ignores true negatives."""
    return 2 * tp, 2 * tp + fp + fn


@metric("F-beta", needs="beta")
def fbeta(tp: Amount, fp: Amount, fn: Amount, tn: Amount, beta: float) -> Ratio:
    """Like F1, with recall counting beta times as much as precision."""
    hits = (1 + beta * beta) * tp
    return hits, hits + fp + beta * beta * fn


@metric("Jaccard (threat score)")
def jaccard(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the rows that are positive or predicted so, the share that are both."""
    return tp, tp + fp + fn


@metric("Fowlkes-Mallows index", squared=True)
def fowlkes_mallows(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The geometric mean of precision and recall."""
    return tp * tp, (tp + fp) * (tp + fn)


@metric("False positive rate (fall-out)", bigger_is_better=False, unanswered="fp")
def fpr(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the negative rows, the share that raised a false alarm."""
    return fp, fp + tn


@metric("False negative rate (miss rate)", bigger_is_better=False)
def fnr(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the positive rows, the share that were missed."""
    return fn, fn + tp


@metric("False discovery rate (FDR)", bigger_is_better=False)
def fdr(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the rows predicted positive, the share that are false alarms."""
    return fp, fp + tp


@metric("False omission rate (FOR)", bigger_is_better=False)
def false_omission_rate(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Of the rows predicted negative, the share that are missed positives."""
    return fn, fn + tn


@metric("Informedness (Youden's J)", bounds=(-1.0, 1.0), unanswered="fp")
def informedness(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """Sensitivity plus specificity minus 1; guessing scores 0."""
    return tp * tn - fp * fn, (tp + fn) * (tn + fp)


@metric("Markedness (deltaP)", bounds=(-1.0, 1.0))
def markedness(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """PPV plus NPV minus 1; guessing scores 0."""
    return tp * tn - fp * fn, (tp + fp) * (tn + fn)


@metric("Positive likelihood ratio (LR+)", bounds=(0.0, inf), unanswered="fp")
def lr_positive(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The factor by which a positive prediction multiplies the odds of being positive."""
    return tp * (fp + tn), fp * (tp + fn)


@metric("Negative likelihood ratio (LR-)", bounds=(0.0, inf), bigger_is_better=False, unanswered="fp")
def lr_negative(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The factor by which a negative prediction multiplies the odds of being positive."""
    return fn * (fp + tn), tn * (tp + fn)


@metric("Diagnostic odds ratio (DOR)", bounds=(0.0, inf), unanswered="fp")
def diagnostic_odds_ratio(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The odds of a positive prediction on positive rows, over those on negative rows."""
    return tp * tn, fp * fn


@metric("Prevalence (base rate)", has_direction=False, unanswered="tn")
def prevalence(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The share of all rows that are positive."""
    return tp + fn, tp + fp + fn + tn


@metric("Selection rate", has_direction=False, unanswered="tn")
def selection_rate(tp: Amount, fp: Amount, fn: Amount, tn: Amount) -> Ratio:
    """The share of all rows that were predicted positive."""
    return tp + fp, tp + fp + fn + tn
