"""Guesses at what the model will write next."""
