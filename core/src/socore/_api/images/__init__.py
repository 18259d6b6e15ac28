"""A request's images: checked, fetched, and handed to the platform's side."""
