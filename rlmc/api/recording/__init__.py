"""Turn a session's journal into a record, and keep it."""
