"""Labelled tables: what `eval` and `tune` score against, and what corrections are read from."""
