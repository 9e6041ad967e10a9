"""Real training jobs, each before and after a fix, for the predictions benchmark."""
