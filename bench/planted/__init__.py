"""Real training jobs with a known cause of slowness, for the accuracy benchmark."""
