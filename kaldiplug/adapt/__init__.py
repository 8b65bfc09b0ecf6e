"""MLLR, CMLLR, adaptive training and channel mapping."""
