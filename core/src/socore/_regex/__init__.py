"""The syntax of regular expressions: one tree, one parser and one printer."""
