"""An OpenAI-compatible inference server for structured output."""
