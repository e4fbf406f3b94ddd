"""Gives a public function the signature and the documentation of an `Options` class.

Each option is defined once, as a field. Type checkers see the fields through the parameters of the
class's constructor; `inspect.signature` and `help` see what `signature_of` builds from them.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import MISSING, Field
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_SECTION = re.compile(r"^(?=\w[\w ]*\n-{3,}$)|\Z", re.MULTILINE)


def signature_of(
    settings: Callable[Parameters, Any],
) -> Callable[[Callable[..., Returned]], Callable[Parameters, Returned]]:
    """Declare that the decorated function takes the arguments of the class `settings`.

    A Parameters section is added to its docstring, before the first section that it has.
    """
    declared: list[Field[Any]] = settings.ordered_fields()  # type: ignore[attr-defined]

    def decorate(function: Callable[..., Returned]) -> Callable[Parameters, Returned]:
        returned = function.__annotations__["return"]
        signature = inspect.Signature(list(map(_parameter, declared)), return_annotation=returned)
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__annotations__ = {each.name: each.type for each in declared} | {
            "return": returned
        }
        before, after = _SECTION.split(inspect.cleandoc(function.__doc__ or ""), maxsplit=1)
        section = "\n".join(["Parameters", "----------", *map(_describe, declared)])
        function.__doc__ = f"{before.rstrip()}\n\n{section}\n\n{after}".rstrip()
        return function

    return decorate


def _parameter(field: Field[Any]) -> inspect.Parameter:
    Parameter = inspect.Parameter
    return Parameter(
        field.name,
        Parameter.KEYWORD_ONLY if field.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
        default=Parameter.empty if field.default is MISSING else field.default,
        annotation=field.type,
    )


def _describe(field: Field[Any]) -> str:
    """The entry of one parameter, in NumPy's style."""
    about = field.metadata
    if about["choices"]:
        kind = f"{{{', '.join(map(repr, about['choices']))}}}"
    else:
        annotation = inspect.formatannotation(field.type).removesuffix(" | None")
        kind = about["accepts"] or annotation.replace(" | ", " or ")
    if field.default is not MISSING:
        kind += ", optional" if field.default is None else f", default {field.default!r}"
    text = textwrap.fill(about["help"], 88, initial_indent="    ", subsequent_indent="    ")
    return f"{field.name} : {kind}\n{text}"
