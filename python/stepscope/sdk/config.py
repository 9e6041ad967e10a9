"""Turns a configuration into JSON that keeps its types and nesting, and none of its secrets."""

import dataclasses
import enum
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

MASK = "***"
_DEEPEST = 32
_LARGEST_ARRAY = 256
_SHORTEST_SECRET = 8
# A secret of the configuration has often come through the command line, under any name or none.
_secrets_seen: set[str] = set()

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_PARTS = re.compile(
    "secret|passw|passphrase|credential|apikey|accesskey|privatekey|authtoken|accesstoken|hftoken"
    "|connectionstring"
)
_SECRET_WORDS = {"auth", "authorization", "bearer", "cookie", "creds", "dsn", "pwd", "webhook"}
# In a model's configuration, most tokens and keys are no secrets.
_PLAIN_TOKEN = {
    *("bos", "eos", "pad", "unk", "sep", "cls", "mask", "start", "end", "stop", "special"),
    *("image", "video", "audio", "id", "ids", "index", "count", "length", "len", "size", "per"),
    *("max", "min", "num", "dim", "dropout", "budget", "type", "limit", "next", "loss"),
}
_PLAIN_KEY = {
    *("rng", "prng", "random", "seed", "sort", "cache", "text", "image", "label", "input"),
    *("output", "target", "data", "dataset", "metric", "column", "feature", "prompt", "query"),
}
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SIGNED_QUERY = re.compile(r"(?i)((?<=[?&])[\w-]*(?:sig|signature)=)[^&\s]+")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)(\s*=\s*|["']\s*:\s*)""")
_ASSIGNED = re.compile(r""""[^"]*"|'[^']*'|[^\s&,;)]+""")
_KNOWN_SECRET = re.compile(r"\b(?:hf_\w{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16})")


def looks_secret(key: str) -> bool:
    words = [word.lower() for word in _WORD.findall(key)]
    if _SECRET_PARTS.search("".join(words)) or _SECRET_WORDS.intersection(words):
        return True
    if "token" in words:
        return _PLAIN_TOKEN.isdisjoint(words)
    return words[-1:] == ["key"] and _PLAIN_KEY.isdisjoint(words)


def mask_text(text: str) -> str:
    """Also makes it valid Unicode, which a file name need not be."""
    text = text.encode(errors="replace").decode()
    text = _SIGNED_QUERY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(MASK, text))
    for name in reversed(list(_ASSIGNMENT.finditer(text))):
        if looks_secret(name[1]) and (value := _ASSIGNED.match(text, name.end())):
            text = text[: value.start()] + MASK + text[value.end() :]
    return _KNOWN_SECRET.sub(MASK, text)


def mask_command(words: Sequence[str]) -> list[str]:
    masked = []
    for before, word in zip(["", *words], words, strict=False):
        name, assigns, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and looks_secret(before):
            masked.append(mask_text(word) if word.startswith("--") else MASK)
        elif assigns and " " not in name and looks_secret(name):
            masked.append(f"{mask_text(name)}={MASK}")
        else:
            masked.append(mask_text(word))
    return masked


def without_known_secrets(word: str) -> str:
    for secret in _secrets_seen.copy():
        word = word.replace(secret, MASK)
    return word


def _members(value: Any) -> Mapping[Any, Any] | None:
    """Of the objects that trainers keep their settings in."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type) or (callable(value) and not dataclasses.is_dataclass(value)):
        return None
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    for method in ("_asdict", "model_dump", "to_dict", "get_keys", "flag_values_dict", "items"):
        # Looked up on the type, since some configurations answer any name or raise.
        if callable(getattr(type(value), method, None)):
            try:
                return dict(getattr(value, method)())
            except Exception:
                continue
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return public if public and type(value).__name__ != "module" else None


def _encode(value: Any, secret: bool, within: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "..."
    within = (*within, id(value))
    if isinstance(value, enum.Enum):
        return _encode(value.value if isinstance(value.value, str) else value.name, secret, within)
    if secret:
        if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
            _secrets_seen.add(value)
        return value if isinstance(value, str) and not value else MASK
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else nonfinite_name(value)
    if isinstance(value, str | os.PathLike):
        return mask_text(os.fsdecode(value))
    if isinstance(value, type) or (callable(value) and hasattr(value, "__qualname__")):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(type(value), "tolist") and hasattr(value, "shape"):
        if math.prod(value.shape) > _LARGEST_ARRAY:
            return f"array{tuple(value.shape)}"
        return _encode(value.tolist(), False, within)
    if (members := _members(value)) is not None:
        return {
            mask_text(str(key)): _encode_safely(item, _hides(str(key), item), within)
            for key, item in members.items()
        }
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | range):
        if all(type(item) is str for item in value):
            return mask_command(list(value))
        return [_encode_safely(item, False, within) for item in value]
    # An address would make every run differ.
    return mask_text(re.sub(r" at 0x[0-9a-f]+", "", str(value)))


def _hides(key: str, value: Any) -> bool:
    # A `token` or a `key` that is a number, or a group of settings, is a part of the model.
    if key.lower() in ("token", "key") and isinstance(value, int | float | Mapping):
        return False
    return looks_secret(key)


def _encode_safely(value: Any, secret: bool, within: tuple[int, ...]) -> Any:
    try:
        return _encode(value, secret, within)
    except Exception:
        return f"<{type(value).__name__}>"


def nonfinite_name(value: float) -> str:
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def encode_config(config: Any) -> dict[str, Any]:
    if config is None:
        return {}
    encoded = _encode_safely(config, False, ())
    if isinstance(encoded, dict):
        return encoded
    if getattr(config, "__dict__", None) == {}:
        return {}
    raise TypeError(
        f"config must be a mapping, a dataclass or a namespace, not {type(config).__name__}"
    )
