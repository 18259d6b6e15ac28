"""Checks on the text of a reply, for what a grammar cannot enforce or might get wrong."""
