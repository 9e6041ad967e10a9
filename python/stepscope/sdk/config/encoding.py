"""Turns a configuration into JSON that keeps its types and nesting, and none of its secrets."""

import dataclasses
import enum
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from stepscope.sdk.config import masking
from stepscope.sdk.config.secrecy import Secrecy, words_of

_DEEPEST = 32
_LARGEST_ARRAY = 256


def _members(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping or a configuration object, or None for any other value."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type) or (callable(value) and not dataclasses.is_dataclass(value)):
        return None
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    for method in ("_asdict", "model_dump", "to_dict", "get_keys", "flag_values_dict", "items"):
        # Look on the type, since some configuration objects return a value for any name, or raise.
        if callable(getattr(type(value), method, None)):
            try:
                return dict(getattr(value, method)())
            except Exception:
                continue
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return public if public and type(value).__name__ != "module" else None


def _encode(value: Any, key: str, secrecy: Secrecy, within: tuple[int, ...]) -> Any:
    """`within` holds the ids of the enclosing objects, so that cycles are cut."""
    if value is None or isinstance(value, bool):
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "..."
    within = (*within, id(value))
    if isinstance(value, enum.Enum):
        name = value.value if isinstance(value.value, str) else value.name
        return _encode(name, key, secrecy, within)
    if isinstance(value, str | os.PathLike):
        return masking.mask_value(secrecy, os.fsdecode(value))
    if secrecy == Secrecy.CERTAIN:
        return masking.masked(str(value)) if isinstance(value, int | float) else masking.MASK
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else nonfinite_name(value)
    if isinstance(value, type) or (callable(value) and hasattr(value, "__qualname__")):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(type(value), "tolist") and hasattr(value, "shape"):
        if math.prod(value.shape) > _LARGEST_ARRAY:
            return f"array{tuple(value.shape)}"
        return _encode(value.tolist(), key, secrecy, within)
    if (members := _members(value)) is not None:
        return _encode_members(members, key, secrecy, within)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | range):
        return _encode_items(value, key, secrecy, within)
    # A memory address in the text would make the configurations of all runs differ.
    return masking.mask_value(secrecy, re.sub(r" at 0x[0-9a-f]+", "", str(value)))


def _encode_members(
    members: Mapping[Any, Any], parent: str, secrecy: Secrecy, within: tuple[int, ...]
) -> dict[str, Any]:
    # Kubernetes and the clouds list settings as {"name": ..., "value": ...}.
    labels = [
        label
        for key, label in members.items()
        if isinstance(label, str) and words_of(str(key))[-1:] in (["name"], ["key"], ["header"])
    ]
    encoded = {}
    for name, item in members.items():
        key = str(name)
        own = masking.secrecy_within(parent, key)
        if words_of(key)[-1:] in (["value"], ["val"]):
            own = max([own, *(masking.secrecy_within(parent, label) for label in labels[:4])])
        elif secrecy >= Secrecy.CREDENTIAL and words_of(parent)[-1:] not in (["auth"], ["webhook"]):
            own = max(own, Secrecy.CREDENTIAL)  # As in `api_keys: {"service": ...}`.
        encoded[masking.mask_text(key)] = _encode_safely(item, key, own, within)
    return encoded


def _encode_items(
    items: Sequence[Any], key: str, secrecy: Secrecy, within: tuple[int, ...]
) -> list[Any]:
    """Any list may be a command or a key with its value, so each item is judged in context."""
    words = [item if type(item) is str else "" for item in items]
    kept = masking.mask_command(words, secrecy)
    return [
        word
        if type(item) is str
        else _encode_safely(item, key, max(secrecy, masking.secrecy_after(before, "")), within)
        for before, item, word in zip(["", *words], items, kept, strict=False)
    ]


def _encode_safely(value: Any, key: str, secrecy: Secrecy, within: tuple[int, ...]) -> Any:
    try:
        return _encode(value, key, secrecy, within)
    except Exception:
        return f"<{type(value).__name__}>"


def nonfinite_name(value: float) -> str:
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def encode_config(config: Any) -> dict[str, Any]:
    if config is None:
        return {}
    # This remembers the command's secrets, which the configuration may hold under any key.
    masking.mask_command(sys.argv)
    encoded = _encode_safely(config, "", Secrecy.NONE, ())
    if isinstance(encoded, dict):
        return dict(masking.without_known_secrets(encoded))
    if getattr(config, "__dict__", None) == {}:
        return {}
    raise TypeError(
        f"config must be a mapping, a dataclass or a namespace, not {type(config).__name__}"
    )
