"""What the other folders share: argument checks, framework access, errors and storage."""


class SdkError(Exception):
    """An error whose message is written for the user, and is shown without its type."""
