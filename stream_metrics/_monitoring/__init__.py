"""Alarms, and the join of predictions with labels that come late."""
