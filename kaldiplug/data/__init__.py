"""Kaldi data directories, their sides, and per-side features."""
