"""Executors, the stage cache and cluster shards."""
