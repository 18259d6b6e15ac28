"""Scores the options of a choice or an enum whole, and picks the likeliest."""
