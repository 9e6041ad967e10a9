"""Chooses the run folder that a job writes to, and keeps that folder up to date."""
