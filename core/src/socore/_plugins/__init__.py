"""Hook specs, the entry-point loader, and the types that plugins see."""
