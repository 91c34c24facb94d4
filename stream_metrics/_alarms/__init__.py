"""Alarms, and the verdict that they give on counts by block of time. Nothing here touches a store."""
