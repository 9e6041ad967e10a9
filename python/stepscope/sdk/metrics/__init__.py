"""Turns steps and logged values into metrics, without making the job wait for a device."""
