"""Accumulators as tables, text, pages and pictures."""
