"""Lattices, alignments and phone labels, as state posteriors."""
