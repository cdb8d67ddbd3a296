"""Turn raw events into a log of steps, as a recipe says.

``recipe`` checks the recipe. ``tables``, with ``items``, ``times`` and ``values``, reads the
events. ``tidying`` and ``summer_time`` settle their repeats, and when each was known. ``grid`` lays
out the steps, and ``item_columns`` fills a column. ``preparing`` joins those stages.

``prepared`` holds and saves the result, ``reading`` hands it to the readers of logs, and
``drafting`` writes a first recipe from what ``column_guesses`` finds.
"""
