"""System configuration: settings, their validation, and the named presets."""
