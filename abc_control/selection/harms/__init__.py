"""Fit within limits on harms: put a price on each, and find the least that keeps its limit."""
