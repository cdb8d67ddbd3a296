"""Systems that other people modelled, as simulators with a log and a reference."""
