"""Versions as their vendors mean them. Many, such as `8.0.RC3.alpha003`, are not PEP 440."""

import re
import unicodedata

Token = tuple[int, str]
VersionKey = tuple[list[Token], list[Token]]

# What follows a common prefix decides: 8.0.T6 < 8.0.RC1.alpha001 < 8.0.RC1 < 8.0.RC1.1 < 8.0.0 < 8.0.0.post1.
_RANKS = {"dev": 0, "t": 1, "a": 2, "alpha": 2, "b": 3, "beta": 3, "rc": 4, "post": 7}
_END, _OTHER_WORD, _NUMBER = 5, 6, 8
_ALIASES = {"pytorch": "torch", "pytorch_npu": "torch_npu"}


def part_name(text: str) -> str:
    """`CANN` is `cann`, and `torch-npu` is `torch_npu`."""
    name = text.strip().lower().replace("-", "_")
    return _ALIASES.get(name, name)


def version_key(text: str) -> VersionKey:
    """Sorts from old to new. Any text has a key; a build label, after `+`, only breaks ties."""
    release, _, build = unicodedata.normalize("NFKC", text).strip().lower().removeprefix("v").partition("+")
    return _tokens(release), _tokens(build)


def same_version(asked: str, observed: str) -> bool:
    """Whether `asked` selects `observed`. Case and trailing zeros do not count, nor a build label that is not asked."""
    builds = _tokens(""), version_key(observed)[1]
    return bool(observed) and _release(asked) == _release(observed) and version_key(asked)[1] in builds


def is_newer(version: str, than: str) -> bool:
    """By release: 1.3.10.0 and 1.3.10+cpu are no newer than 1.3.10."""
    return _release(version) != _release(than) and version_key(version) > version_key(than)


def _release(text: str) -> list[Token]:
    tokens = version_key(text)[0][:-1]
    while len(tokens) > 1 and tokens[-1] == _token("0") and tokens[-2][0] == _NUMBER:
        tokens.pop()
    return tokens


def _tokens(text: str) -> list[Token]:
    return [*map(_token, re.findall(r"[0-9]+|[^\W0-9_]+", text)), (_END, "")]


def _token(word: str) -> Token:
    if word.isascii() and word.isdigit():
        return _NUMBER, word.lstrip("0").zfill(20)
    return (_RANKS[word], "") if word in _RANKS else (_OTHER_WORD, word)
