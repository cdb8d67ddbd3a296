"""The planned belief: cohorts, valued by rolling their episodes out in a world model."""
