"""The HTML view of a run's record."""
