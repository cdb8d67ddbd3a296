"""Simulators, behaviour policies and studies. Only what the reference lists is public."""

__all__: list[str] = []
