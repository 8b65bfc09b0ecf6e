"""The audio, features and posteriors of a set of sides."""
