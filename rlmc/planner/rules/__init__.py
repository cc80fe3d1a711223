"""Rewrites, one per file."""
