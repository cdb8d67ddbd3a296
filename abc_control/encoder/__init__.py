"""Turn a history and a candidate action into a belief. Not public.

Only training needs torch. A fitted encoder runs on numpy.
"""

__all__: list[str] = []
