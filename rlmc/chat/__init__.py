"""Conversations that are kept whole, and searched instead of sent."""
