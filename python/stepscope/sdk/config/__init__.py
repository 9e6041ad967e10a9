"""Encodes a job's configuration and command as JSON, with secrets masked."""
