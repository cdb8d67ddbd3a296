"""Real randomised trials, and generated studies whose design misleads."""
