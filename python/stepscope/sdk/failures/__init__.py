"""Stores what explains a job that stalls or runs out of memory."""
