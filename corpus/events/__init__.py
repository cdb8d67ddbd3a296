"""Turn raw events into a log of steps, as a recipe says.

``recipe`` checks the recipe. ``tables``, with ``items``, ``times`` and ``values``, reads the
events, and ``tidying`` settles their repeats. ``grid`` lays out the steps, ``first_seen`` and
``summer_time`` say at which one an event shows, and ``item_columns`` fills a column.
``preparing`` joins those stages. ``log_file`` saves the result, ``reading`` hands it to the readers
of logs, and ``drafting`` writes a first recipe from what ``column_guesses`` finds.
"""
