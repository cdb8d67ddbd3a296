"""The beliefs: what makes cases alike, and what they are worth. Each is a kind of ``Model``."""
