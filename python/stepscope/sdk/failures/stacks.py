"""Python stacks, in the form that PyTorch's dumps have them: a list of frames, innermost first."""

import re
import sys
import threading
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

Frames = list[dict[str, Any]]
_MOST_THREADS, _MOST_FRAMES = 64, 200
# What a function's name, or its library's file, says of work that may rightly take long.
_EXCUSES = {
    "saving a checkpoint": (
        r"(^|_)(save|checkpoint|ckpt)(_|$)",
        ("/orbax/", "/distributed/checkpoint/"),
    ),
    "evaluating": (r"(^|_)(eval|evaluate|evaluation|validate|validation)(_|$)", ()),
    "compiling": (r"^backend_compile", ("/torch/_inductor/compile_fx",)),
}
# Activation checkpoints and torch.compile wrap ordinary steps in such names.
_NO_EXCUSE = (
    "/torch/utils/checkpoint",
    "checkpoint_wrapper",
    "ad_checkpoint",
    "/eval_frame.py",
    "/jax/_src/core.py",
)


def _listed(frames: Iterable[tuple[FrameType, int]]) -> Frames:
    return [
        {"filename": frame.f_code.co_filename, "line": line, "name": frame.f_code.co_name}
        for frame, line in frames
    ]


def of_error(error: BaseException) -> Frames:
    return _listed(traceback.walk_tb(error.__traceback__))[::-1][:_MOST_FRAMES]


def of_threads() -> list[dict[str, Any]]:
    """The job's threads, the main one first. No variable's value is read."""
    frames = sys._current_frames()
    main = threading.main_thread()
    threads = [main, *(each for each in threading.enumerate() if each is not main)]
    return [
        {"name": thread.name, "frames": _listed(traceback.walk_stack(frame))[:_MOST_FRAMES]}
        for thread in threads[:_MOST_THREADS]
        if not thread.name.startswith("stepscope-") and (frame := frames.get(thread.ident or 0))
    ]


def excuse_in(frames: Frames) -> str | None:
    for frame in frames:
        file = frame["filename"]
        if any(part in file for part in _NO_EXCUSE):
            continue
        for excuse, (pattern, libraries) in _EXCUSES.items():
            if re.search(pattern, frame["name"].lower()) or any(part in file for part in libraries):
                return excuse
    return None
