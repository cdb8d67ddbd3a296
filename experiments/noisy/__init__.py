"""Logs whose outcomes are noisy, and where who is treated matters more than how."""
