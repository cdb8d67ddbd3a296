"""Fit a log with each belief, try the controllers, and keep one."""
