"""Feature-domain compensation of handset mismatch."""
