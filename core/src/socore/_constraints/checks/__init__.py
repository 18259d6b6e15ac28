"""Checks on the text of a reply, and the blame that lets the engine repair it."""
