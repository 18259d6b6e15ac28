"""A request's images: fetched, decoded, and turned into embeddings."""
