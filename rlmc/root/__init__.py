"""A root model answers a question by writing programs in a sandbox."""
