"""HTML views: a run's record as a page, and queries and results in a notebook."""
