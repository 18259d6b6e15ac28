"""The built-in platform."""
