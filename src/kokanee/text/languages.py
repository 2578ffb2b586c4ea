"""From the language codes and names that people type to what each model wants to be told."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from kokanee.errors import OptionError


@lru_cache(maxsize=1024)
def standard_code(language: str) -> str | None:
    """The shortest standard code for a code, a locale or a name in any language. A script that was given is kept."""
    text = language.strip().strip("_<>")
    if re.fullmatch("[a-z]{2}_[A-Z]{2}", text) and text[:2] != "zh":  # a locale, or one of mBART's tags
        text = text[:2]
    if len(text) == 2 and text.isascii() and text.isalpha():
        return text.lower()  # the common case, without the tables' start-up time
    import langcodes

    if len(langcodes.Language._PARSE_CACHE) > 4096:  # it never forgets a tag, and a server's clients can invent many
        langcodes.Language._PARSE_CACHE.clear()
        langcodes.Language._INSTANCES.clear()
    try:
        found = langcodes.Language.get(text)
        if not found.is_valid() or found.language is None:
            raise ValueError
    except ValueError:
        try:
            found = langcodes.find(text)
        except LookupError:
            return None
    found = found.prefer_macrolanguage()
    script = found.script or ("Hant" if found.language == "zh" and found.territory in ("TW", "HK", "MO") else None)
    return langcodes.Language.make(found.language, script=script).simplify_script().to_tag()


def is_single_language(code: str) -> bool:
    """Whether this is the code of a language that ISO 639-1 lists. Others may name whole families."""
    return code.isascii() and code.islower() and len(code) in (2, 3) and len(standard_code(code) or "") == 2


def code_of(option: str, language: str) -> str:
    code = standard_code(language)
    if code is None:
        raise OptionError(f"{option}: {language!r} is not a language code or name")
    return code


@lru_cache(maxsize=1024)
def usual_script(code: str) -> str | None:
    import langcodes

    return langcodes.Language.get(code).maximize().script if langcodes.tag_is_valid(code) else None


def english_name(code: str) -> str:
    import langcodes

    return langcodes.Language.get(code).display_name()


@dataclass(frozen=True)
class Route:
    """How to frame one input."""

    source: str | None = None  # standard codes, where known
    target: str | None = None
    prompt: str = ""  # text before the input
    before: tuple[int, ...] = ()  # source tokens around it
    after: tuple[int, ...] = ()
    start_token: int | None = None  # where these differ by language
    first_token: int | None = None


@dataclass(frozen=True)
class Languages:
    """Every listed source goes into every listed target. None: the checkpoint does not say, so any is taken."""

    sources: Mapping[str, str] | None  # the model's own tag, by standard code
    targets: Mapping[str, str] | None
    frame: Callable[[str | None, str | None], Route]  # by those tags
    pairs: frozenset[tuple[str, str]] | None = None  # if only some combinations exist

    def describe(self) -> str:
        if self.pairs:
            return ", ".join(f"{source} to {target}" for source, target in sorted(self.pairs))
        sides = (", ".join(sorted(side)) if side else "unlisted languages" for side in (self.sources, self.targets))
        return " to ".join(sides)

    def route(self, source: str | None, target: str | None) -> Route:
        source_code, target_code = (
            self._side("source", source, self.sources),
            self._side("target", target, self.targets),
        )
        if self.pairs and (source_code, target_code) not in self.pairs:
            raise OptionError(f"this model cannot translate {source} to {target}; it has {self.describe()}")
        tags = (
            known[code] if known and code else code
            for known, code in ((self.sources, source_code), (self.targets, target_code))
        )
        return replace(self.frame(*tags), source=source_code, target=target_code)

    def _side(self, option: str, language: str | None, known: Mapping[str, str] | None) -> str | None:
        if known is None:
            return None if language is None else code_of(option, language)
        if not known:
            if language is None:
                return None
            raise OptionError(f"{option}: this model has no languages to choose from; leave out {language!r}")
        if language is None:
            if len(known) == 1:
                return next(iter(known))
            raise OptionError(f"choose a {option} language: this model has {self.describe()}")
        by_tag = [code for code, tag in known.items() if tag.lower() == language.strip().lower()]
        code = by_tag[0] if by_tag else standard_code(language) or language
        fitting = [code] if code in known else [other for other in known if other.split("-")[0] == code.split("-")[0]]
        if not fitting or (code not in known and "-" in code and "-" in fitting[0]):
            raise OptionError(f"this model has no {option} language {language!r}; it has {self.describe()}")
        return min(fitting)


def by_code(tags: list[str]) -> dict[str, str]:
    """Tags by their standard code. A tag that has none, or whose code is taken, stands for itself."""
    found: dict[str, str] = {}
    for tag in tags:
        code = standard_code(tag) or tag
        found[tag if code in found else code] = tag
    return found


def one_pair(source: str | None, target: str | None, route: Route) -> Languages:
    """Of a model that was trained in one direction. Names such as "src" say nothing, so any language is taken."""
    sources, targets = (by_code([name]) if name and is_single_language(name) else None for name in (source, target))
    return Languages(sources, targets, lambda *_: route)
