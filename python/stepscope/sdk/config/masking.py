"""Replaces secrets in text and commands with `***`, in time that is linear in their length."""

import bisect
import os
import re
from collections.abc import Sequence
from typing import Any

from stepscope.sdk.config.secrecy import (
    Secrecy,
    is_name,
    is_secret,
    looks_like_credential,
    secrecy_of,
    words_of,
)

MASK = "***"

_MOST_REMEMBERED = 256
# Secrets seen so far. They often appear again without a key, in a command or an error message.
_remembered: set[str] = set()

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,8}-----.*?(?:-----END [A-Z0-9 ]{0,60}-----|\Z)",
    re.DOTALL,
)
# Tokens with a known issuer's prefix. `eyJ` starts a JWT, and `LS0t` a PEM file in base 64.
_ISSUED = re.compile(
    r"""(?<![\w-])(?:
        (?:hf|api_org|gh[pousr]|npm|gsk|r8)_[A-Za-z0-9]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | eyJ[\w=-]{8,}\.[\w=-]{2,}\.[\w.=-]*
      | LS0tLS1CRUdJTi[\w+/=]+
      | dapi[0-9a-f]{32}
      | (?P<unless_a_name>
            (?:sk|xai|pplx|nvapi|glpat|pypi|tskey|xox[a-z]|xapp|GOCSPX|AGE-SECRET-KEY)-
          | (?:github_pat|dckr_pat|wandb_v1|[sr]k_live|[sr]k_test|whsec)_
          | AIza
        )[\w-]{16,}
      | (?:ya29|hvs|SG)\.[\w-]{20,}[\w.-]*
    )""",
    re.VERBOSE,
)
_BEARER = re.compile(r"\b((?i:bearer) +)([\w.~+/=-]+)")
_BASIC = re.compile(r"\b(Basic +)([A-Za-z0-9+/]{8,}={0,2})")
_URL_USER = re.compile(r"(?<=://)(?:[^/\s\"]+|[^/\s:@]+:(?!\d+/)[^\s@]{1,128})(?=@(?!sha256:))")
_SIGNED_QUERY = re.compile(r"(?i)((?<=[?&])[\w-]*(?:sig|signature)=)[^&\s]+")
# An address without a scheme, as in `user:password@tcp(host)/db` or `user:password@host:5432`.
_BARE_USER = re.compile(
    r"""(?<![\w./-])([\w.-]{1,64}:)(?!//)[^\s"']{1,128}
        (?=@(?:(?:tcp[46]?|unix)\(|/\w|(?!sha\d+:)(?:[a-z][\w.-]{0,64}|[\d.]{7,15})(?::\d|/\w)))""",
    re.VERBOSE,
)
_CODE_QUERY = re.compile(r"(?i)((?<=[?&])code=)([\w%+/=.~-]+)")
_ELEMENT = re.compile(r"(<([\w.-]{1,64})>)([^<]+)(?=</\2>)")
_WEB_ADDRESS = re.compile(r"(https?://[^\s/\"']+/)([^\s\"']+)")
_WEBHOOK_HOST = re.compile(
    r"[/.](?:web)?hooks?\.|hc-ping\.com|api\.telegram\.org|maker\.ifttt\.|events\.pagerduty\."
)
_WEBHOOK_PATH = re.compile(r"(?i)(?:^|/)(?:incoming-?)?(?:web)?hooks?/")

# A key and the separator before its value: `a=1`, `"a": 1`, `--a 1`, or `'--a', '1'` in a list.
_NAME = re.compile(
    r"""(?<![\w.-])([\w.-]+)(?:
        (?P<assigns>(?:\\{0,3}["']\]?)?[ \t]*(?:=>?|:(?!//))[ \t]*)
      | \\{0,3}["'],\s*(?=\\{0,3}["'](?![\w.-]{1,64}\\{0,3}["']:))
      | (?:[ \t]|\\\n)+
    )""",
    re.VERBOSE,
)
_OPENING = re.compile(r"""b?(\\{0,3}["'])|[\[{(]""")
_CLOSING = {pair[0]: re.compile(rf"(?<=\{pair[1]})") for pair in ("[]", "{}", "()")}
_WORD_END = re.compile(r"""\s|[&,;](?=[\w.-]{1,64}[=:]|["'])|[&,;)}\]"'\\]{1,8}(?=\s|$)""")
_LINE_END = re.compile(r"""\\?[\n"']|,\s|\s-{1,2}\w""")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Digest) ")
_LONGEST_JUDGED = 300  # Judging only the start of each value keeps the scan linear.
# YAML puts a value on the lines below its key, after `|` or `>` or, if it is one word, alone.
_BLOCK = re.compile(
    r"[|>][+\d-]{0,2}[ \t]*(?:#.{0,200})?(?:\r?\n){1,8}( {1,64})|\r?\n( {1,64})(?=[^\s:]+(?!.))"
)
_LABEL = re.compile(r"""(?i)(?<![\w.-])(?:name|key)[\\"']{0,4}[ \t]*[=:][ \t\\"']*([\w.-]+)""")
# The start of the next object in a JSON or YAML list or mapping.
_NEXT_GROUP = re.compile(r"""[,\[}](?:\s|\\n)*(?:[\w\\"'.-]{1,64}:\s*)?\{|\n[ \t]*- """)
# For each command, the short option that takes its password.
_PASSWORD_OPTIONS = {
    **dict.fromkeys(("mysql", "mysqladmin", "mysqldump", "mariadb", "mariadb-dump"), "-p"),
    **dict.fromkeys(("mongo", "mongodump", "mongorestore", "mongosh"), "-p"),
    **dict.fromkeys(("login", "sshpass", "7z", "unrar"), "-p"),
    **dict.fromkeys(("mosquitto_pub", "mosquitto_sub", "sqlcmd", "unzip", "zip"), "-P"),
    **dict.fromkeys(("redis-cli", "valkey-cli"), "-a"),
    "ldapsearch": "-w",
}
_COMMAND_PART = re.compile(
    r"""(?<![\w.-])(?:
        (?P<option>-\w)(?:\\{0,3}["'],\s*|(?:[ \t]|\\\n)+|=)?
      | (?P<word>\w[\w.-]*)(?=[\s"'\\])
    ) | &&|[;|]|(?<!\\)\n""",
    re.VERBOSE,
)
# The options of curl that take `user:password`.
_USER_OPTIONS = ("-u", "-U", "--user", "--proxy-user")


class Masked(str):
    """A masked string that keeps the original in memory, to compare experiments by digest."""

    hidden: str


def masked(hidden: str, prefix: str = "") -> Masked:
    text = Masked(prefix + MASK)
    text.hidden = hidden
    return text


def must_mask(secrecy: Secrecy, value: str) -> bool:
    """Whether the value is a secret. If it is distinctive, it is also masked elsewhere later."""
    if not is_secret(secrecy, value):
        return False
    if looks_like_credential(value) and len(_remembered) < _MOST_REMEMBERED:
        _remembered.add(value)
    return True


def secrecy_after(before: str, word: str) -> Secrecy:
    """The secrecy of `word` if the word before it is its key, as in `--opts hub.token WORD`."""
    if word.startswith("--") or re.fullmatch(r"-\w", word):
        return Secrecy.NONE
    if before in _USER_OPTIONS:
        is_login = re.fullmatch(r"[\w.@-]+:(?!\d{1,5}$)[^/].*", word)
        return Secrecy.CREDENTIAL if is_login else Secrecy.NONE
    if not re.fullmatch(r"[\w.+-]+:?", before):
        return Secrecy.NONE
    secrecy = secrecy_of(before)
    if before.startswith("-") or before.endswith(":") or before in ("Bearer", "Authorization"):
        return secrecy
    # The word before may not be a key at all, but a file or an item in a list of column names.
    is_key = before.isupper() or ("." in before and secrecy_of(before.rpartition(".")[2]))
    if secrecy == Secrecy.CERTAIN and not is_key:
        return secrecy if len(words_of(before)) > 1 else Secrecy.TOKEN
    return secrecy if is_key else min(secrecy, Secrecy.KEY)


def _value_at(text: str, at: int, ending: re.Pattern[str], limit: int) -> tuple[int, int]:
    """Where the value starts and ends, without its quotes."""
    if text.startswith("${", at):
        ending = _CLOSING["{"]
    elif block := _BLOCK.match(text, at, limit):
        at, ending = block.end(), re.compile(rf"\n(?!{block[1] or block[2]}|[ \t\r]*\n)")
    elif opening := _OPENING.match(text, at):
        if opening[1]:
            at, ending = opening.end(), re.compile(r"(?<!\\)" + re.escape(opening[1]))
        else:
            ending = _CLOSING[opening[0]]
    end = ending.search(text, at, limit)
    return at, end.start() if end else min(limit, len(text))


def _secrecy_in_text(name: re.Match[str], key: str, value: str) -> Secrecy:
    if name["assigns"] == ":" and name.string[name.start() - 1 : name.start()] == "/":
        return Secrecy.NONE  # A host and its port.
    if name["assigns"]:
        # The members of a group are judged one by one, as the scan reaches them.
        is_group = value.startswith(("{", "[", "(")) and not name[0].endswith(("'", '"'))
        return Secrecy.NONE if is_group and secrecy_of(key) < Secrecy.CERTAIN else secrecy_of(key)
    is_sentence = key[0] != "-" and "." not in key[:-1] and re.fullmatch(r"[A-Za-z]+\W?", value)
    return Secrecy.NONE if is_sentence and not value.isupper() else secrecy_after(key, value)


class _Labels:
    """Finds the name that labels a value in `{"name": ..., "value": ...}`, in either order."""

    def __init__(self, text: str) -> None:
        self._labels = list(_LABEL.finditer(text))
        self._groups = [group.start() for group in _NEXT_GROUP.finditer(text)]
        self._first_free = 0

    def take(self, at: int) -> str | None:
        """Returns the name of the value at this offset. Each name labels only one value."""
        group = bisect.bisect(self._groups, at)
        after = bisect.bisect(self._labels, at, key=lambda label: label.start())
        for index in range(max(after - 1, self._first_free), min(after + 1, len(self._labels))):
            if bisect.bisect(self._groups, self._labels[index].start()) == group:
                self._first_free = index + 1
                return self._labels[index][1]
        return None


def _mask_password_options(text: str) -> str:
    kept: list[str] = []
    done = 0
    option = None
    for part in _COMMAND_PART.finditer(text):
        if part.start() < done:
            continue
        if part["word"]:
            option = _PASSWORD_OPTIONS.get(part["word"], option)
        elif not part["option"]:
            option = None
        elif part["option"] == option and not text.startswith("-", part.end()):
            start, end = _value_at(text, part.end(), _WORD_END, len(text))
            if must_mask(Secrecy.CERTAIN, text[start:end]):
                kept += text[done:start], MASK
            else:
                kept.append(text[done:end])
            # A later `-p` belongs to a nested command, as in `sshpass -p X ssh -p 22`.
            done, option = end, None
    return "".join(kept) + text[done:]


def _mask_named_values(text: str) -> str:
    kept: list[str] = []
    done = 0
    labels = None
    for name in _NAME.finditer(text):
        if name.start() < done:
            continue
        key = name[1]
        if key.lower() in ("value", "val") and name["assigns"]:
            labels = labels or _Labels(text)
            key = labels.take(name.start()) or key
        if not (secrecy_of(key) or key in _USER_OPTIONS):
            continue
        # A header's value has spaces in it, and so may a password in YAML.
        is_line = ":" in (name["assigns"] or "") and secrecy_of(key) >= Secrecy.CREDENTIAL
        ending = _LINE_END if is_line or _SCHEME.match(text, name.end()) else _WORD_END
        start, end = _value_at(text, name.end(), ending, name.end() + _LONGEST_JUDGED)
        value = text[start:end]
        secrecy = _secrecy_in_text(name, key, value)
        # A plain value may be followed by other settings on its line.
        first = value if secrecy == Secrecy.CERTAIN or _SCHEME.match(value) else value.split(" ")[0]
        if is_secret(secrecy, first) and must_mask(secrecy, value):
            kept += text[done:start], MASK
            done = _value_at(text, name.end(), ending, len(text))[1]
    return "".join(kept) + text[done:]


def _mask_webhook(address: re.Match[str]) -> str:
    if _WEBHOOK_HOST.search(address[1]):
        return address[1] + MASK
    hook = _WEBHOOK_PATH.search(address[2])
    if hook and not is_name(address[2][hook.end() :]):
        return address[1] + address[2][: hook.end()] + MASK
    return address[0]


def _mask_user(user: re.Match[str]) -> str:
    """A URL's user is a name in `ssh://git@host`, but usually a token in `https://X@host`."""
    is_web = user.string.endswith(("http://", "https://"), 0, user.start())
    return MASK if is_web or ":" in user[0] or not is_name(user[0]) else user[0]


def _mask_bearer(bearer: re.Match[str]) -> str:
    """Leaves the word after "bearer" alone in an ordinary sentence."""
    is_header = bearer[1].startswith("B") and bearer.span() == (0, len(bearer.string))
    return bearer[1] + MASK if is_header or is_secret(Secrecy.TOKEN, bearer[2]) else bearer[0]


def mask_text(text: str) -> str:
    """Masks the secrets in free text, and makes it valid Unicode, which a path need not be."""
    text = _PRIVATE_KEY.sub(MASK, text.encode(errors="replace").decode())
    text = _SIGNED_QUERY.sub(rf"\1{MASK}", _URL_USER.sub(_mask_user, text))
    text = _CODE_QUERY.sub(lambda m: m[1] + MASK if must_mask(Secrecy.KEY, m[2]) else m[0], text)
    text = _ELEMENT.sub(lambda m: m[1] + MASK if must_mask(secrecy_of(m[2]), m[3]) else m[0], text)
    text = _mask_password_options(_BARE_USER.sub(rf"\1{MASK}", text))
    text = _mask_named_values(_WEB_ADDRESS.sub(_mask_webhook, text))
    text = _BEARER.sub(_mask_bearer, text)
    text = _BASIC.sub(lambda m: m[0] if is_name(m[2]) else m[1] + MASK, text)
    return _ISSUED.sub(lambda m: m[0] if m["unless_a_name"] and is_name(m[0]) else MASK, text)


def mask_value(secrecy: Secrecy, value: str) -> str:
    if isinstance(value, Masked):
        return value
    return masked(value) if must_mask(secrecy, value) else mask_text(value)


def mask_command(words: Sequence[str], secrecy: Secrecy = Secrecy.NONE) -> list[str]:
    """Masks a command, or any list of strings. `secrecy` is that of the list's own key."""
    kept: list[str] = []
    option = ""
    for before, word in zip(["", *words], words, strict=False):
        option = _PASSWORD_OPTIONS.get(before.rpartition("/")[2], option)
        name, assigns, value = word.partition("=")
        key = "--password" if option and before == option else before
        if must_mask(max(secrecy, secrecy_after(key, word)), word):
            kept.append(masked(word))
        elif option and word.startswith(option) and must_mask(Secrecy.CERTAIN, word[2:]):
            kept.append(option + MASK)
            option = ""
        elif assigns and re.fullmatch(r"[\w.+~/-]+", name) and _assigns_secret(name, value):
            kept.append(masked(value, f"{mask_text(name)}="))
        else:
            kept.append(mask_text(word))
        # A later `-p` belongs to a nested command, as in `sshpass -p X ssh -p 22`.
        option = "" if before == option else option
    return kept


def _assigns_secret(name: str, value: str) -> bool:
    is_group = value.startswith(("{", "[")) and secrecy_of(name) < Secrecy.CREDENTIAL
    return not is_group and must_mask(secrecy_of(name), value)


def secrecy_within(parent: str, key: str) -> Secrecy:
    """The secrecy of a nested key: `key` under `wandb` counts as `wandb.key`."""
    words = words_of(key)
    if words in (["value"], ["values"], ["default"]):
        return secrecy_of(parent)
    if words in (["key"], ["token"], ["pass"], ["url"]):
        return max(secrecy_of(key), secrecy_of(f"{parent}.{key}"))
    return max(secrecy_of(key), min(secrecy_of(parent), Secrecy.RELATED))


def without_known_secrets(document: Any) -> Any:
    """Masks the secrets seen so far, and those in the environment, in text or a JSON value."""
    for name, value in os.environ.copy().items():
        if secrecy_of(name) > Secrecy.RELATED and name not in ("PWD", "OLDPWD"):
            must_mask(secrecy_of(name), value)
    secrets = sorted(_remembered.copy(), key=len, reverse=True)

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        for secret in secrets if isinstance(value, str) else ():
            value = value.replace(secret, MASK) if secret in value else value
        return value

    return clean(document)


def mask_message(text: str) -> str:
    """Masks an error message, which may quote any secret that the job holds."""
    return mask_text(without_known_secrets(text))
