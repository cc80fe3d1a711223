"""Providers, the embedded model, the wire format and prices."""
