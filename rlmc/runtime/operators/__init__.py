"""One asynchronous generator for each kind of node."""
