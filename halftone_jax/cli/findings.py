"""An answer of `identify` in words."""

from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.prints import PrintScreen

_LEAST_SHOWN = 0.0005  # Less would print as 0.0%.


def details(answer: Identification) -> list[str]:
    """Any reason for giving no name, the likeliest methods, the medium and the screens."""
    named = [Candidate(answer.method, answer.confidence)] if answer.method else []
    others = [other for other in answer.alternatives if other.confidence >= _LEAST_SHOWN]
    methods = ", ".join(
        f"{method} {confidence:.1%}" for method, confidence in [*named, *others][:3]
    )
    screens = "" if answer.method else ", ".join(map(describe_screen, answer.screens))
    medium = answer.medium if answer.medium != "digital" else None
    return [part for part in (answer.reason, methods, medium, screens, habit(answer)) if part]


def habit(answer: Identification) -> str | None:
    """Says when an orientation is a program's own, and no edit."""
    return answer.program and f"{answer.program} lays the screen that way"


def describe_screen(screen: PrintScreen) -> str:
    ruling = f"{screen.lpi:.0f} lpi" if screen.lpi else f"a pitch of {screen.pitch:.2f} pixels"
    alias = " (or an alias of a finer screen)" * screen.may_be_alias
    return f"{screen.ink} at {ruling} and {screen.to_json()['angle']:.1f} degrees{alias}"
