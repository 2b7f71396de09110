"""Method names, in the literature's notation. Letter case and spaces do not matter."""

import re
from dataclasses import dataclass

from difsim.batch import Mask
from difsim.errors import StudyError, suggest
from difsim.methods.classes import Constant, Forward, Wald2
from difsim.methods.sample import Decision, Method, Sample
from difsim.methods.strategies import STRATEGIES
from difsim.methods.wrappers import WRAPPERS, Full, Iterated, Partial, Wrapper

# Each loop within a loop can multiply the work by ten.
MAX_WRAPPERS = 3


@dataclass(frozen=True)
class Named(Wrapper):
    """A composition that the literature knows by a name of its own."""

    name: str

    def __str__(self) -> str:
        return self.name

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        return self.inner(sample, candidates)


NAMED: list[Method] = [
    Wald2(),
    Named(Partial(Wald2()), "Wald2-partial"),
    Named(Full(Partial(Wald2())), "Wald2-full"),
    Named(Iterated(Wald2()), "Wald2-iterated"),
]


def parse(name: str) -> Method:
    """The method of that name. Its ``str`` is the standard spelling."""
    text = re.sub(r"[_\u2010-\u2015]", "-", "".join(name.split())).upper()
    if text.count("[") > MAX_WRAPPERS:
        raise StudyError(f"{name!r} has more than {MAX_WRAPPERS} wrappers")
    if method := _parse(text):
        return method
    raise StudyError(f"unknown method {name!r}. {_advice(name)}")


def catalogue() -> dict[str, dict[str, str]]:
    """What can be named, by kind, with a line on each."""
    return {
        "anchor classes": {
            "Cn-STRATEGY": str(Constant.__doc__),
            "IF-STRATEGY": str(Forward.__doc__),
        },
        "strategies": {name: str(s.merit.__doc__) for name, s in STRATEGIES.items()},
        "wrappers": {f"{symbol}[m]": str(w.__doc__) for symbol, w in WRAPPERS.items()},
        "named methods": {
            str(m): str(m.inner if isinstance(m, Named) else m.__doc__) for m in NAMED
        },
    }


def _parse(text: str) -> Method | None:
    if (wrapped := re.fullmatch(r"(\w+)\[(.*)\]", text)) and wrapped[1] in WRAPPERS:
        inner = _parse(wrapped[2])
        return inner and WRAPPERS[wrapped[1]](inner)
    anchor_class, _, rest = text.partition("-")
    if strategy := {name.upper(): s for name, s in STRATEGIES.items()}.get(rest):
        if anchor_class == "IF":
            return Forward(strategy)
        if re.fullmatch(r"C[1-9]\d*", anchor_class):
            return Constant(int(anchor_class[1:]), strategy)
    return next((method for method in NAMED if str(method).upper() == text), None)


def _advice(name: str) -> str:
    constant = re.search(r"C[1-9]\d*", name.upper())
    classes = ("IF", constant[0] if constant else "C4")
    plain = [*(f"{c}-{strategy}" for c in classes for strategy in STRATEGIES), *map(str, NAMED)]
    advice = suggest(name, plain + [f"{symbol}[{m}]" for symbol in WRAPPERS for m in plain])
    return advice if advice.endswith("?") else "`difsim methods` lists what can be named."
