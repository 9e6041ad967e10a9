"""What the program asks of the companion. A job takes its arguments and input, and returns bytes."""


class JobError(Exception):
    """A failure that the user can act on."""
