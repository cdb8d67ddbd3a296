"""Try a controller at a range of thresholds, or of limits on a harm."""
