"""What a trained system can tell about particular recordings."""
