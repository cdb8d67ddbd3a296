"""The response belief: cohorts, valued by how their logged episodes went on."""
