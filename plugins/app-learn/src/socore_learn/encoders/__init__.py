"""The method that generates nothing: a tagger finds copied values, and an embedding picks options."""
