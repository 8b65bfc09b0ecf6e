"""From a side to its supervectors."""
