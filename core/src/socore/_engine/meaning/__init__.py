"""Keeps what the model meant where the grammar refuses how it wrote it, and reports where that fails."""
