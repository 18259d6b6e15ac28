"""From a caller's constraint to a reply that satisfies it: `analysis`, then `compiling`, then `decoding`."""
