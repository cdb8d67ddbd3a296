"""A model of the system behind a log, which replays logged episodes under other actions.

It is never stored. Whatever needs it fits it from the log, which takes torch and some seconds.
"""
