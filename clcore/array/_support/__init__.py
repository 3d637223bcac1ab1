"""What the functions of the namespace share. Nothing here is public."""
