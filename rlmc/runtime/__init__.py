"""Runs a plan: the executor, its operators, the gateway, the ledger and the cache."""
