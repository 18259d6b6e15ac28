"""After a failed check: where to roll back to, and what to exclude or write there."""
