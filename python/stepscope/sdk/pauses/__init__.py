"""The record, kept all the time, of what holds up the training thread."""
