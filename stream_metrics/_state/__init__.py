"""The protocol that accumulators follow, and how their counts are held, changed and saved."""
