"""Readers and writers of Kaldi files, audio, text tables and serialized models."""
