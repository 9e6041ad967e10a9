"""Stepscope's Python package. The analyses are in the `stepscope` program that ships with it."""

__version__ = "0.1.0"
