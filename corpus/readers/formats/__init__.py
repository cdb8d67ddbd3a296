"""One module for each kind of source. Each builds an Arrow table; ``sources`` chooses one."""
