"""Sequences, scheduling and the step loop."""
