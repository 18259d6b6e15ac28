"""Turns sampled tokens into a reply: one buffer, the policies that judge it, and the answer that acts."""
