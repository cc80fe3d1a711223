"""`batch=True`: requests wait in a queue until nothing more can be asked, then leave as jobs."""
