"""Reads a value as the model wrote it with no mask, and finds a form of it that the schema takes."""
