"""Speaker vectors, and their compensation and scaling."""
