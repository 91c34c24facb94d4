"""From users' rows and columns to exact counts."""
