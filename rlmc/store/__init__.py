"""Stores: text too big for memory, navigated by search. Engines load when a store is opened."""

from rlmc.store.store import Store

__all__ = ["Store"]
