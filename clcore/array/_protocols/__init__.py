"""How other libraries reach an array, and how an array yields to theirs. Nothing here is public."""
