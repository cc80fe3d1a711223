"""`rlmc review`: a random sample of a program's answers, as a sheet for a person to correct."""
