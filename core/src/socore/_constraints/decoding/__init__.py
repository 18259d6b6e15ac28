"""Following one reply through its constraint: masks, checks on the text, repairs and short endings."""
