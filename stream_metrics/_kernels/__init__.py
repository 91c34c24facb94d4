"""The compiled loops, their NumPy twin, and the constants that both use."""
