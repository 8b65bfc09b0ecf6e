"""Training of each component from a background."""
