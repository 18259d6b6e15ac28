"""Processes in which untrusted work runs, so that it can crash or be killed."""
