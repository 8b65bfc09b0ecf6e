"""Feature extraction, feature transforms, augmentation and voice activity detection."""
