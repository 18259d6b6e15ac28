"""OpenAI requests in, OpenAI replies out, with no web framework."""
