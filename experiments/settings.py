"""Settings are frozen dataclasses, and each of their fields is an absl flag.

A field may be a bool, int, float, str, `int | None`, `Path | None`, or a tuple of int, float or
str, which is written with commas. Studies share flags by inheriting them, and check them in
`__post_init__`.
"""

import dataclasses
import difflib
import math
import typing
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from experiments.runner import flagfiles
from experiments.runner.flagfiles import Argument, FlagError


def flag[T](
    default: T,
    description: str,
    *,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    choices: Sequence[str] = (),
    may_change: bool = False,
    formerly: T | None = None,
) -> T:
    """Declares a field. The limits and choices hold for each element of a tuple.

    A tuple may be left empty only if its default is. A run can be resumed with another value of
    a field only if it `may_change`. A run that was stored before the field existed resumes with
    the value `formerly`, or else must be given the default.
    """
    rules = _Rules(description, minimum, maximum, tuple(choices), may_change, formerly)
    return dataclasses.field(default=default, metadata={_Rules: rules})


@dataclasses.dataclass(frozen=True)
class _Rules:
    description: str
    minimum: float
    maximum: float
    choices: tuple[str, ...]
    may_change: bool
    formerly: object


def define_flags(*classes: type) -> flags.FlagValues:
    """A fresh set of flags, one for each field of the classes."""
    values = flags.FlagValues()
    for cls in classes:
        for field in dataclasses.fields(cls):
            rules: _Rules = field.metadata[_Rules]
            options: dict[str, Any] = {"flag_values": values, "module_name": cls.__module__}
            text = rules.description + (f" <{'|'.join(rules.choices)}>" if rules.choices else "")
            if field.type is bool:
                flags.DEFINE_bool(field.name, bool(field.default), text, **options)
            else:
                default = _to_text(field.default)
                flags.DEFINE(_Parser(field), field.name, default, text, **options)
                values[field.name].default_as_str = repr(default)  # For --help: as it is typed.
    return values


def parse_flags(values: flags.FlagValues, arguments: Sequence[Argument]) -> None:
    """Sets the flags in order, so that the last value of each wins."""
    for name, value, origin in arguments:
        if name == "flagfile":
            continue
        negated = name.removeprefix("no").removeprefix("_")
        if name not in values and negated in values and values[negated].boolean and value is None:
            name, value = negated, "false"
        if name not in values:
            near = difflib.get_close_matches(name.lower(), list(values), n=1)
            hint = f"did you mean --{near[0]}?" if near else "--help lists this study's flags"
            raise FlagError(f"{origin}unknown flag --{name}; {hint}")
        # A shell leaves `--photos=$UNSET` so. In a flagfile, it is how a run stores no path.
        no_path = value == "" and not origin and values[name].flag_type() == "path"
        if no_path or (value is None and not values[name].boolean):
            raise FlagError(f"{origin}--{name} needs a value, as in --{name}=VALUE")
        try:
            values[name].parse("true" if value is None else value)
        except flags.IllegalFlagValueError as error:
            raise FlagError(f"{origin}{error}") from error


def from_flags[T](cls: type[T], values: flags.FlagValues) -> T:
    """An instance of a settings class, from parsed flags."""
    return cls(**{field.name: values[field.name].value for field in _fields(cls)})


def as_texts(settings: object) -> dict[str, str]:
    """Each field as it would be typed."""
    return {field.name: _to_text(getattr(settings, field.name)) for field in _fields(settings)}


def fixed_texts(settings: object) -> dict[str, str]:
    """`as_texts`, without the fields that a resumed run may change."""
    free = {field.name for field in _fields(settings) if field.metadata[_Rules].may_change}
    return {name: text for name, text in as_texts(settings).items() if name not in free}


def kept_texts(settings: object, stored: Sequence[Argument]) -> dict[str, str]:
    """What a resumed run keeps of the stored one: values of `formerly`, and its paths' spelling."""
    texts = {name: value for name, value, _ in stored}
    kept = {}
    for field in _fields(settings):
        formerly, now = field.metadata[_Rules].formerly, getattr(settings, field.name)
        then = texts.get(field.name, _to_text(formerly)) or ""
        same_file = then and isinstance(now, Path) and Path(then).resolve() == now.resolve()
        if same_file or (formerly is not None and then == _to_text(formerly)):
            kept[field.name] = then
    return kept


def with_texts(settings: Any, texts: Mapping[str, str]) -> Any:
    """The settings, with some fields typed anew."""
    values = define_flags(type(settings))
    parse_flags(values, [Argument(name, text, "") for name, text in texts.items()])
    return dataclasses.replace(settings, **{name: values[name].value for name in texts})


def differences(
    study: str, settings: object, stored: Sequence[Argument], *, ignore: Collection[str] = ()
) -> list[str]:
    """How the settings depart from a stored run's flags, in the fields that may not change."""
    earlier: dict[str, str | None] = {f.name: _to_text(f.default) for f in _fields(settings)}
    earlier |= {name: value for name, value, _ in stored}
    if earlier.get("study", study) != study:
        return [f"--study was {earlier['study']!r} and is now {study!r}"]
    exempt = {*ignore, *kept_texts(settings, stored)}
    return [
        f"--{name} was {earlier[name]!r} and is now {text!r}"
        for name, text in fixed_texts(settings).items()
        if earlier[name] != text and name not in exempt
    ]


def _fields(settings: Any) -> tuple[dataclasses.Field, ...]:
    return dataclasses.fields(settings)  # Which type checkers allow only on a known dataclass.


def _to_text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_to_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


class _Parser(flags.ArgumentParser):
    """Reads the value of a field by its annotation, and holds it to the field's rules."""

    def __init__(self, field: dataclasses.Field) -> None:
        self._field = field

    def flag_type(self) -> str:
        return "path" if self._field.type == Path | None else "string"

    def parse(self, argument: str) -> Any:
        annotation = self._field.type
        if annotation == Path | None:
            flagfiles.check_local(argument)
            return Path(argument).expanduser().absolute() if argument else None
        if annotation == int | None:
            return self._parse_one(int, argument) if argument else None
        if typing.get_origin(annotation) is not tuple:
            return self._parse_one(annotation, argument)
        parts = [part.strip() for part in argument.split(",") if part.strip()]
        if not parts and self._field.default:
            raise ValueError("give at least one value")
        return tuple(self._parse_one(typing.get_args(annotation)[0], part) for part in parts)

    def _parse_one(self, kind: Any, text: str) -> Any:
        rules: _Rules = self._field.metadata[_Rules]
        if kind is str:
            flagfiles.check_local(text)
            if rules.choices and text not in rules.choices:
                raise ValueError(f"{text!r} is not one of {', '.join(rules.choices)}")
            return text
        try:
            number = kind(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a {'whole ' * (kind is int)}number") from None
        if not math.isfinite(number):
            raise ValueError(f"{text!r} is not a finite number")
        if number < rules.minimum:
            raise ValueError(f"the least value is {rules.minimum}")
        if number > rules.maximum:
            raise ValueError(f"the greatest value is {rules.maximum}")
        return number
