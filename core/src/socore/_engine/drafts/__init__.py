"""Guesses at what the model will write next, from the request alone."""
