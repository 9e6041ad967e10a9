"""Decides when to profile, starts and stops the profiler, and stores the result."""
