"""The accumulators that do the counting, and their metrics as methods."""
