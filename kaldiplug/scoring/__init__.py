"""Trials, scores, measures, fusion and reports."""
