"""The `cuda` platform for core."""
