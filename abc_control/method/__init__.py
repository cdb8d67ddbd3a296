"""The method: propose actions, blend cases, choose, and fit all of that to a log."""
