"""Adapters for recognisers, and the posterior factory."""
