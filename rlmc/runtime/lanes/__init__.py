"""Lanes turn an operator's items into requests: plain ones, and those that vote or size packs."""
