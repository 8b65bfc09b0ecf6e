"""Verifiers, which score trials, and their wrappers."""
