"""What the other folders share: argument checks, framework access, errors and storage."""

import threading
from collections.abc import Callable


class SdkError(Exception):
    """An error whose message is written for the user, and is shown without its type."""


def start_thread(name: str, target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=f"stepscope-{name}", daemon=True)
    thread.start()
    return thread
