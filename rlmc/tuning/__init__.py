"""DSPy's optimizers in, tuned programs out."""
