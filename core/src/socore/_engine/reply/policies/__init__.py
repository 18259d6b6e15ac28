"""Per-token rules. Each reads the reply, keeps notes in it, and yields actions."""
