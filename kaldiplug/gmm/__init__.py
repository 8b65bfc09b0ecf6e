"""Gaussian mixtures: statistics, training and phonetic classes."""
