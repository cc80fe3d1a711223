"""Inputs: files, folders, Python values and stores, seen as streams of rows."""
