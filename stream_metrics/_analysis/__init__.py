"""Answers that come from several states: differences, their causes, drift and estimates."""
