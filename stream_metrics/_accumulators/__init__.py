"""What users hold: the accumulators, their wrappers and their saved form."""
