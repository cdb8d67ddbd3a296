"""The doubly robust estimator of what advice would change, which fits and evaluations share."""
