"""What a test that was studied in a clinic would be worth as a screen, where the disease is rare.

The counts are liver scans against pathology, from Altman and Bland (1994), as distributed in the
`pathology` data of the R package yardstick.
"""

import stream_metrics as sm

study = sm.ConfusionMatrix.from_counts(tp=231, fp=32, fn=27, tn=54)

print(f"In the study of {study.n} patients, with 95% intervals:")
for name in ("prevalence", "sensitivity", "specificity", "ppv", "npv", "lr_positive"):
    low, high = study.interval(name)
    print(f"  {name:12} {study.get(name):.3f}  ({low:.3f} to {high:.3f})")

# Reweighted rows have no interval of their own. But at a given prevalence the PPV follows from LR+ alone,
# which multiplies the odds of disease, so the ends of its interval carry over.
print("\nWith the same sensitivity and specificity elsewhere:")
print("  prevalence  NPV    PPV")
for prevalence in (0.5, 0.1, 0.01):
    screen = study.at_prevalence(prevalence)
    odds = [ratio * prevalence / (1 - prevalence) for ratio in study.interval("lr_positive")]
    low, high = (end / (1 + end) for end in odds)
    print(f"  {prevalence:10.0%}  {screen.npv():.3f}  {screen.ppv():.3f}  ({low:.3f} to {high:.3f})")
