"""Decides whether a value is a secret, from the words in its key and the form of the value."""

import enum
import functools
import os
import re


class Secrecy(enum.IntEnum):
    """How strongly a key suggests a secret. Each level masks all that the lower ones mask."""

    NONE = 0
    RELATED = 1  # `token_embedding`, `secret_name`: only a random string is masked.
    KEY = 2  # `monitor_key`: masked unless it is a name, such as `val/loss`.
    TOKEN = 3  # `think_token`: masked unless it could be in a tokenizer's vocabulary.
    CREDENTIAL = 4  # `jwt`, `auth`, `mqtt_pass`: masked unless it is a number.
    CERTAIN = 5  # `password`, `hf_token`: even a number is masked.


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Before `key`, `token` or `pass`, these words always name a secret, as in `api_key`.
_ISSUERS = _set("""
    access account admin anthropic api app auth aws azure bearer bot ci clearml client cohere comet
    consumer csrf dagshub database databricks db decryption deploy discord docker encryption ftp gcp
    gcs gemini gh git github gitlab google groq hf hmac hub huggingface id jwt kaggle ldap licence
    license login mail master minio mistral mlflow mongo mysql neptune ngc ngrok npm oauth openai
    openrouter personal pg postgres priv private proxy pypi redis refresh registry root sas secret
    security service session sign signing slack smtp ssh ssl subscription telegram tls vault wandb
    webhook
""")
# Before `token` or `pass`, these words name a part of a model, as in `eos_token`.
_MODEL_PARTS = _set("""
    audio backward band begin bos class cls compiler dec decoder end eod eos eot first forward high
    hlo image last low mask multi next pad padding per placeholder second sep single special start
    stop unk video xla
""")
# Before `pass` or `pw`, these words name a stage of the work, as in `eval_pass`. Any other word
# may be the name of a service that has a password.
_STAGES = _set("""
    all analysis attention attn back bwd codegen color compile conv current data decode depth draft
    dw encode eval evaluation filter final fusion fwd grad gradient graph infer inference initial
    inner llvm loss lowering mlir model one opt optim optimization optimizer outer post pre predict
    prefill refine render rewrite shadow sub test third train training transform two val valid
    validation warmup
""")
# At the start of a key, these words make it a count, a weight or a switch, as in `num_secrets`.
_AMOUNTS = _set("alpha beta enable has is lambda max min n no num number total use w weight")
# Before `key`, these words name a field of the data or a random seed, as in `sort_key`.
_FIELDS = _set("""
    cache column dataset feature id image input label metric monitor output partition prng prompt
    query random rng root seed sort target text
""")
# At the end of a key, these words describe a secret without holding it, as in `password_file`.
_DESCRIPTIONS = _set("""
    algorithm backend column count dim dir enabled endpoint env expiry field file format header host
    id ids index len length location manager method mode name names path policy prefix provider ref
    region required scheme scope size source store strategy timeout ttl type uri url var variable
""")
_PASSWORDS = _set("""
    credential credentials creds passcode passphrase passw passwd password passwords passwrd pswd
    pword secret secrets
""")
_CREDENTIALS = _set("auth authorization bearer cookie cookies dsn jwt otp psk pw pwd sas webhook")
_AMBIGUOUS = _set("key keys pass pat token tokens")
_HINTS = _PASSWORDS | _CREDENTIALS | _AMBIGUOUS | {"login", "oauth", "signature"}

_LONGEST_KEY = 200
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COMPOUND = re.compile(
    r"(.+?)(passw(?:or|r)?d|passw|pswd|passphrase|secret|credentials?|token|keys?|pass|pwd?)"
)
_ENDS_IN_PASS = _set("bypass compass encompass overpass surpass trespass underpass")


def words_of(key: str) -> list[str]:
    """Splits a key of any style, such as `apiKey` or `API_KEY`, into lower-case words."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(key[-_LONGEST_KEY:])):
        parts = _COMPOUND.fullmatch(word)
        # `PGPASSWORD` and `apikey` are two words, but `bypass` and `monkey` are one.
        if parts and parts[2] in ("pass", "pw", "pwd") and word not in _ENDS_IN_PASS:
            words += parts.groups()
        elif parts and (parts[2] in _PASSWORDS or parts[1].endswith(("api", "auth", "access"))):
            words += [re.sub(r".+(?=api$|auth$|access$)", "", parts[1]), parts[2]]
        else:
            words += parts.groups() if parts and parts[1] in _ISSUERS else [word]
    return words


def _secrecy_of_pair(before: str, noun: str) -> Secrecy:
    if noun in ("secret", "secrets") and before and before not in _ISSUERS:
        return Secrecy.CREDENTIAL  # Steganography and privacy have settings of this name.
    if noun in _PASSWORDS or (before, noun) == ("connection", "string"):
        return Secrecy.CERTAIN
    if noun == "key" and before in _FIELDS:
        return Secrecy.RELATED
    if noun in ("key", "token", "pass", "pat", "pw", "pwd") and before in _ISSUERS:
        return Secrecy.CERTAIN
    if noun in ("pass", "pw"):
        is_stage = before in _MODEL_PARTS or before in _STAGES
        return Secrecy.KEY if is_stage else Secrecy.CREDENTIAL
    if noun in _CREDENTIALS or (noun in ("keys", "tokens") and before in _ISSUERS):
        return Secrecy.CREDENTIAL
    if noun in ("key", "pat"):
        return Secrecy.KEY
    if noun == "token" and before not in _MODEL_PARTS:
        return Secrecy.TOKEN if before else Secrecy.CREDENTIAL
    return Secrecy.RELATED if noun in _HINTS else Secrecy.NONE


@functools.lru_cache(maxsize=4096)
def secrecy_of(key: str) -> Secrecy:
    """The last word counts most: `hub_token` holds a token, and `token_dropout` does not."""
    words = words_of(key)
    if words[-2:] in (["webhook", "url"], ["webhook", "uri"]):
        return Secrecy.CREDENTIAL
    *earlier, last = [Secrecy.NONE, *map(_secrecy_of_pair, ["", *words], words)]
    if _AMOUNTS.intersection(words_of(key.rpartition(".")[2])[:1]):
        last = min(last, Secrecy.CREDENTIAL)
    if Secrecy.CERTAIN in earlier and words[-1] not in _DESCRIPTIONS:
        return max(last, Secrecy.CREDENTIAL)  # Such as `API_KEY_PROD`.
    return max(last, Secrecy.RELATED) if any(earlier) else last


def may_be_a_setting(key: str) -> bool:
    """Whether the key may hold an ordinary setting, and cannot hold a person's password."""
    words = words_of(key)
    is_doubtful = bool(words) and words[-1] in ("key", "keys", "pat", "token", "tokens")
    return is_doubtful and _PASSWORDS.isdisjoint(words)


_LONGEST_PLAIN = 256
_SHORTEST_CREDENTIAL = 8
_FLAGS = _set("true false yes no on off none null auto default basic bearer oauth oauth2")
_PASSES = _set("backward both evaluation forward inference training validation")
_REFERENCE = re.compile(r"\$\{[\w.:]+\}|\$[A-Z]+_[A-Z_]+|<[a-z_|]{1,20}>|\?\?\?|\*+")
_NUMBER = re.compile(r"[-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_SPECIAL_TOKEN = re.compile(r"\s*(?:<.{1,40}>|\[[\w ]{1,20}\]|\W*)\s*")
_ENGLISH_WORD = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,12})"
_VOCABULARY_ENTRY = re.compile(
    rf"[\W_]*(?:{_ENGLISH_WORD}(?:[ _-]{_ENGLISH_WORD})?|\w{{1,4}})[\W_]*"
)
_CHOICE = re.compile(r"[a-z]{1,12}(?:_[a-z]{1,12}|_\d{1,2}){1,3}")
_NAME_PART = re.compile(
    r"""(?:[a-z]{0,16}(?:[A-Z][a-z]{2,15}){0,5}(?:At|Id|[A-Z]{2,5})?|[a-z]?[A-Z]{1,12})
        \d{0,4}[a-zA-Z]?
      | [a-z]{0,4}\d{1,4}(?:e|x|in)\d{1,4}[a-z]?  # A size, such as 3e4 or 64x64.
      | \d{1,8}
    """,
    re.VERBOSE,
)
_ABBREVIATION = re.compile(r"[A-Za-z]{1,5}\d{0,3}")
_PATH = re.compile(
    r"""(?:~|\.\.?)/[\w./-]+
      | /(?:Users|data|etc|home|mnt|opt|root|run|scratch|secrets?|srv|tmp|usr|var|workspace)/.+
      | /[\w./-]+\.[a-z][a-z0-9]{1,5}
    """,
    re.VERBOSE,
)


def is_name(value: str) -> bool:
    """Whether the value consists of words and small numbers, as `val/top1_accuracy` does."""
    parts = re.split(r"[\W_]+", value[:_LONGEST_PLAIN])
    irregular = [part for part in parts if not _NAME_PART.fullmatch(part)]
    # One part may be an abbreviation such as `mIoU`. A random string has more irregular parts.
    return len(irregular) < 2 and all(map(_ABBREVIATION.fullmatch, irregular))


def _is_path(value: str) -> bool:
    """A leading slash is not enough, since a password may start with one too."""
    if len(value) > _LONGEST_PLAIN:
        return False
    return bool(_PATH.fullmatch(value)) or (value.startswith("/") and os.path.exists(value))  # noqa: PTH110


def looks_like_credential(value: str) -> bool:
    """Whether the value is so distinctive that no ordinary setting would have the same text."""
    return len(value) >= _SHORTEST_CREDENTIAL and not (is_name(value) or _is_path(value))


def _is_random(value: str) -> bool:
    words = re.findall(r"[\w+=-]{16,}", value[:_LONGEST_PLAIN])
    return any(re.search(r"\d", word) and not is_name(word) for word in words)


def is_secret(secrecy: Secrecy, value: str) -> bool:
    if secrecy == Secrecy.NONE or not value:
        return False
    if len(value) > _LONGEST_PLAIN:
        return secrecy > Secrecy.RELATED or _is_random(value)
    if value.lower() in _FLAGS or _REFERENCE.fullmatch(value) or _is_path(value):
        return False
    if secrecy == Secrecy.CERTAIN:
        return True
    if _NUMBER.fullmatch(value) or _SPECIAL_TOKEN.fullmatch(value) or value in _PASSES:
        return False
    if secrecy == Secrecy.TOKEN:
        is_choice = _CHOICE.fullmatch(value) and not secrecy_of(value)
        return not (is_choice or _VOCABULARY_ENTRY.fullmatch(value))
    if secrecy == Secrecy.KEY:
        return not is_name(value)
    return secrecy == Secrecy.CREDENTIAL or _is_random(value)
