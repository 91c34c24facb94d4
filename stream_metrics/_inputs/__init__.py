"""The rules for what users give: labels, scores, weights, times, and columns of them."""
