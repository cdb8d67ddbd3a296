"""Put a decision, or what a fit learned, into words."""
