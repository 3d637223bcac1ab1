"""What is learnt about a function: its source, its live names and the bounds of its integers."""
