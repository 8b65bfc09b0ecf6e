"""Conversion of distributed corpora to data directories and trial lists."""
