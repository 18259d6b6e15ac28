"""From a caller's constraint to a compiled grammar and the checks on its text."""
