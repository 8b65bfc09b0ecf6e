"""A small neural phone classifier, which gives phonetic posteriors without a recogniser."""
