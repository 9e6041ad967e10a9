"""What the program asks of the companion: functions of arguments and input that return bytes."""


class JobError(Exception):
    """A failure that the user can act on."""
