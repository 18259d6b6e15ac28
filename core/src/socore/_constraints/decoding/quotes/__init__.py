"""Values that must be quotes: finding them in the source, and choosing which to keep."""
