"""Digests of a job's settings, which are equal for a job and its restart.

They leave out what a restart may change, such as the checkpoint that it resumes from. Runs store
them, so changing how they are computed would keep those runs from being resumed.
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from stepscope.sdk.config import secrecy
from stepscope.sdk.config.masking import Masked

Settings = Iterator[tuple[str, Any]]

_SCRIPT = re.compile(r"\.py$|^-[mc]$")
# The patterns for keys must match every word, so `restore_best_weights` is an ordinary setting.
_WHERE = r"(?:checkpoint|ckpt|dir|file|folder|from|id|last|latest|path|run|state|step|training)"
_RESUME = re.compile(
    rf"(?:auto |no |{_WHERE} )*(?:auto)?(?:resume|restore)(?: {_WHERE})*"
    r"|logging dir"  # Hugging Face's trainer puts the time and the host in this path.
)
# The checkpoint that a trainer resumes from. A key such as `vae.ckpt_path` is an ordinary setting.
_TRAINERS_CHECKPOINT = re.compile(
    r"(?:(?:args|config|fit|train|trainer|training) )*"
    r"(?:ckpt path|load (?:full state|parameters) path)"
)
_CHECKPOINT = re.compile(rf"(?:load )?(?:checkpoint|ckpt)(?: {_WHERE})?")
_LAST = re.compile(r"(?:(?:checkpoint|ckpt)[_-])?(?:last|latest)(?:\.\w+)?")
_OUTPUT = re.compile(
    r"(?:base )?(?:default root|log|out|output|save|work) ?(?:dir|directory|folder)"
    r"|out(?:put)?(?: path)?"
)
_DATE = re.compile(
    r"(?<!\d)20\d\d[-_./]?(?:0[1-9]|1[0-2])[-_./]?[0-3]\d"
    r"(?:[-_T /.]?[0-2]\d(?:[-_:.]?[0-5]\d[-_:.]?[0-5]\d|[-:][0-5]\d))?(?!\d)"
)
_HASH_ROUNDS = 200_000


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _is_named(pattern: re.Pattern[str], key: str) -> bool:
    """Matches the key's last part, as in `trainer.resume`, or last two, as in `resume.path`."""
    parts = key.split(".")
    return any(pattern.fullmatch(" ".join(secrecy.words_of(".".join(parts[-n:])))) for n in (1, 2))


def _settings(config: dict[str, Any], group: str = "") -> Settings:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from _settings(value, f"{group}{key}.")
        else:
            yield group + key, value


def _options(words: list[Any]) -> Settings:
    """Pairs each option with its value. A flag's value is True, and a positional has no name."""
    option = ""
    for word in words:
        if not (isinstance(word, str) and (word.startswith("-") or "=" in word)):
            yield option, word
            option = ""
            continue
        if option:
            yield option, True
        name, assigns, value = word.partition("=")
        option = "" if assigns else word
        if assigns:
            yield name, word if isinstance(word, Masked) else value
    if option:
        yield option, True


def _arguments(command: list[str]) -> Settings:
    """The options that follow the script, or the interpreter's `-m MODULE` or `-c CODE`."""
    ends = (i + 1 + (w in ("-m", "-c")) for i, w in enumerate(command) if _SCRIPT.search(w))
    return _options(command[next(ends, 2) :])


def _is_own_checkpoint(value: Any, outputs: list[str]) -> bool:
    """True for no checkpoint or the job's own last one. Any other may hold initial weights."""
    if not value or not isinstance(value, str):
        return value in (None, "")
    path = PurePath(_DATE.sub("DATE", value))
    is_own = len(path.parts) == 1 or any(map(path.is_relative_to, outputs))
    return is_own and bool(_LAST.fullmatch(path.name))


def _may_differ(key: str, value: Any, outputs: list[str]) -> bool:
    if _is_named(_RESUME, key) or _TRAINERS_CHECKPOINT.fullmatch(" ".join(secrecy.words_of(key))):
        return True
    return _is_named(_CHECKPOINT, key) and _is_own_checkpoint(value, outputs)


def experiment_digest(config: dict[str, Any], command: list[str]) -> str:
    """The secrets in both arguments must be masked already."""
    settings = [*sorted(_settings(config), key=lambda pair: pair[0]), *_arguments(command)]
    outputs = []
    for index, (key, value) in enumerate(settings):
        if value and isinstance(value, str) and _is_named(_OUTPUT, key):
            outputs.append(_DATE.sub("DATE", value))
            settings[index] = key, outputs[-1]
    return digest([(key, value) for key, value in settings if not _may_differ(key, value, outputs)])


def _hidden(settings: Settings) -> Settings:
    for key, value in settings:
        if isinstance(value, dict):
            yield from _hidden(_settings(value, f"{key}."))
        elif isinstance(value, list):
            yield from _hidden((name or key, item) for name, item in _options(value))
        elif isinstance(value, Masked) and secrecy.may_be_a_setting(key):
            # Credentials are left out, because a restart may have been issued a new one.
            may_be_credential = secrecy.secrecy_of(key) >= secrecy.Secrecy.CREDENTIAL
            if not (may_be_credential and secrecy.looks_like_credential(value.hidden)):
                yield key, value.hidden


def hidden_digest(config: dict[str, Any], command: list[str]) -> str | None:
    """Covers masked values that may be settings. The hash is slow, as they may be secrets too."""
    if not (hidden := sorted([*_hidden(_settings(config)), *_hidden(_arguments(command))])):
        return None
    salt = experiment_digest(config, command).encode()
    return hashlib.pbkdf2_hmac("sha256", json.dumps(hidden).encode(), salt, _HASH_ROUNDS)[:4].hex()


def updates_digest(updates: dict[str, Any]) -> str | None:
    """Covers settings that were added after `init`. None if a restart may change all of them."""
    plain = experiment_digest(updates, [])
    return None if plain == digest([]) else digest([plain, hidden_digest(updates, [])])


def script_digest() -> str | None:
    """Stands in for the configuration of a job that passes none."""
    try:
        return digest(Path(sys.modules["__main__"].__file__ or "").read_bytes().hex())
    except (OSError, KeyError, AttributeError):
        return None
