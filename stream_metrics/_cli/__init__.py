"""The stream-metrics command."""
