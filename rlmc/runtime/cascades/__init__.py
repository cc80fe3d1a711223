"""What a cascade needs besides its operator: its rows, and the cheap models that score them."""
