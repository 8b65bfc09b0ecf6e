"""Speaker diarization of a mono call between one or two speakers."""
