"""Run records: their format, and the folder that holds them."""
