"""The language that people write: it builds the IR and does no I/O."""
