"""What a template is, and the constants that templates draw."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from random import Random

Keys = dict[str, object]  # of one claim, as in a claims file
Draw = tuple[str | Keys, ...]  # a statement stands for the keys that hold only it
Drawing = Callable[[Random], Draw]
MOST_ATTEMPTS = 1000


@dataclass(frozen=True)
class KnownClaim:
    kind: str
    template: str
    truth: bool | None  # None if a side has no value
    model: str
    keys: Keys


@dataclass
class Kind:
    name: str
    draws: int = 6  # from each template
    truths: tuple[bool | None, ...] = (True, False)  # of the claims in a draw
    templates: list["Template"] = field(default_factory=list, repr=False)

    def template(self, model: str = "poisson", **keys: object) -> Callable[[Drawing], Drawing]:
        """Register a function that draws claims. They share `keys`; pure mathematics ignores the model."""

        def register(draw: Drawing) -> Drawing:
            self.templates.append(Template(self, draw, model, keys))
            return draw

        return register


@dataclass(frozen=True)
class Template:
    kind: Kind
    draw: Drawing
    model: str
    keys: Keys

    def claims(self, seed: int) -> list[KnownClaim]:
        """Distinct claims. Each template has its own stream, so that adding one leaves the others as they were."""
        name = self.draw.__name__
        pick, claims = Random(f"{seed} {name}"), []
        for _ in range(MOST_ATTEMPTS):
            drawn = [
                KnownClaim(self.kind.name, name, truth, self.model, self.keys | _as_keys(claim))
                for truth, claim in zip(self.kind.truths, self.draw(pick), strict=True)
            ]
            if not any(claim in claims for claim in drawn):
                claims += drawn
            if len(claims) == self.kind.draws * len(drawn):
                return claims
        raise ValueError(f"{name} has fewer than {self.kind.draws} distinct draws")


def _as_keys(claim: str | Keys) -> Keys:
    return {"statement": claim} if isinstance(claim, str) else claim


def with_keys(*claims: str | Keys, **keys: object) -> Draw:
    """The claims, each with these further keys."""
    return tuple(keys | _as_keys(claim) for claim in claims)


def assuming(statement: str, *assumptions: str) -> Draw:
    """One statement, under each assumption in turn."""
    return tuple({"assume": [assumption], "statement": statement} for assumption in assumptions)


def right_to_order(statement: str, order: int, **keys: object) -> Draw:
    """An approximation, claimed to the order that it has and to the next."""
    return tuple(keys | {"order": claimed, "statement": statement} for claimed in (order, order + 1))


def bounded(inequality: str, supremum: float, pick: Random) -> Draw:
    """An upper bound with `{}` set just above the least number for which it holds, and just below."""
    margin = pick.randint(1, 9) / 10 ** pick.randint(2, 4)
    return tuple(inequality.format(f"{supremum * (1 + sign * margin):.8g}") for sign in (1, -1))


def decimal(pick: Random, low: int = 1, high: int = 9) -> Decimal:
    """A number of two decimal places strictly between the bounds, and not an integer."""
    return pick.randrange(low, high) + Decimal(pick.randint(1, 99)) / 100


def tiny(pick: Random, low: int = 3, high: int = 30) -> str:
    """A power of ten from 1e-high to 1e-low."""
    return f"1e-{pick.randint(low, high)}"
