"""Log files read as rows."""
