"""Change the corpus of a fitted model."""
