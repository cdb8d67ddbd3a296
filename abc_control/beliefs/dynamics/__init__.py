"""The dynamics belief: rows are alike if the same next step is predicted for them."""
