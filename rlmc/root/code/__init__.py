"""Model-written Python: read from a reply, checked, and rewritten for Monty. None of it runs."""
