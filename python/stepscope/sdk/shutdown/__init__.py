"""Records how the process ended: by an exit status, an exception or a signal."""
