"""What the response and the planned belief share: cases that are cohorts of like rows."""
