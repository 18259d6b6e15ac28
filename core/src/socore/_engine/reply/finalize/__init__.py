"""From the finished text of a reply to its last edits and its report."""
