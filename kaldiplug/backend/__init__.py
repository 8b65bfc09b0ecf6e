"""The chain of steps between supervectors and scoring."""
