"""LaTeX in a claims file: its [notation], and the names by which a statement or a definition is read."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from derive.errors import InputError
from derive.language.definitions import Definition
from derive.language.documents import TomlDocument
from derive.language.latex.reading import parse_latex
from derive.language.latex.vocabulary import Vocabulary, check_notation
from derive.language.syntax import Node, call, free_names, name
from derive.model.records import Model, Start
from derive.model.writing import formula_as_text

NotationTable = Mapping[str, tuple[str, ...]]
MAX_NOTATION = 500
_ESCAPES = {"t": "\t", "b": "\b", "f": "\f", "r": "\r", "n": "\n"}


def is_latex(text: str) -> bool:
    return text.lstrip().startswith("$")


def check_escapes(document: TomlDocument, latex: str) -> None:
    r"""In double quotes TOML reads \tau as a tab and "au", which would pass for a product."""
    for letter, rest in re.findall(r"(?<!\\)(?:\\\\)*\\([tbfrn])([A-Za-z]+)", document.text):
        if _ESCAPES[letter] + rest in latex and f"\\{letter}{rest}" not in latex:
            raise InputError(f"in double quotes, the \\{letter} of \\{letter}{rest} is an escape; use 'single quotes'")


def read_notation(document: TomlDocument, inherited: NotationTable | None = None) -> NotationTable:
    """An entry takes its name, and its symbols, from the inherited ones."""
    own = {}
    table = document.get(document.content, "notation", {})
    if len(table) > MAX_NOTATION:
        raise InputError(f"{document.place('notation')}: [notation] may have {MAX_NOTATION} entries")
    for key, given in table.items():
        with document.at("notation", key):
            own[key] = tuple(given) if isinstance(given, list) else (given,)
            if not own[key] or not all(isinstance(text, str) for text in own[key]):
                raise InputError("a notation is LaTeX in single quotes, or a list of such")
            for text in own[key]:
                check_escapes(document, text)
                check_notation(key, text)
    taken = {text for texts in own.values() for text in texts}
    kept = {key: tuple(text for text in texts if text not in taken) for key, texts in (inherited or {}).items()}
    return {key: texts for key, texts in kept.items() if texts} | own


def vocabulary(
    models: Sequence[Model],
    definitions: Mapping[str, Definition],
    integers: Collection[str],
    reals: Collection[str],
    notation: NotationTable,
) -> Vocabulary:
    """With the channels of the first model."""
    declared = frozenset({*integers, *reals})
    parameters = {str(parameter) for model in models for parameter in model.parameters}
    defined = {key: 0 for model in models for key in dict(model.definitions)}
    defined |= {key: len(definition.arguments) for key, definition in definitions.items()}
    implicit = {x for each in definitions.values() for x in free_names(each.body) if x not in each.arguments}
    return Vocabulary(
        parameters=frozenset(parameters),
        implicit=frozenset(implicit),
        variables=declared,
        integers=frozenset(integers),
        defined={key: count for key, count in defined.items() if key not in declared},
        states=tuple(dict.fromkeys(state for model in models for state in model.states if state)),
        species=tuple(
            dict.fromkeys(str(count) for model in models for count in (*model.species, *dict(model.readouts)))
        ),
        notation=notation,
        channels=len(models[0].observation.channels),
    )


def for_claim(names: Vocabulary, model: Model, time: str | None) -> Vocabulary:
    """With what a definition cannot rely on, for each claim may change it: the time, the channels and the start."""
    observation, start = model.observation, model.initial
    counted = tuple(channel.name for channel in observation.channels) if observation.is_direct else ()
    names = replace(names, time=time, counted=counted)
    if time is None or not isinstance(start, Start):
        return names
    counts = {x.name: formula_as_text(count) for x, count in zip(model.species, start.counts, strict=True)}
    sure = (state for state, weight in zip(model.states, start.weights, strict=True) if weight == 1)
    return replace(names, start=counts, start_state=next(sure, None) if model.copies == 1 else None)


def defined_in_latex(definition: Definition, latex: str, names: Vocabulary) -> Definition:
    """The LaTeX is the definition's value, or an equation with the defined name on its left."""
    arguments = frozenset(definition.arguments)
    defined = {key: count for key, count in names.defined.items() if key not in arguments}
    # Another definition, not yet read, may hold any variable.
    names = replace(names, variables=names.variables | arguments, implicit=names.variables, defined=defined)
    body = parse_latex(latex, replace(names, time=None) if names.time in arguments else names)
    head: Node = call(definition.name, *map(name, definition.arguments)) if arguments else name(definition.name)
    if body.kind == "chain" and body.children[0] == head and body.operators[0] == "==":
        if len(body.children) > 2:
            raise InputError("a definition has one right side; make a claim of the rest")
        body = body.children[1]
    return replace(definition, body=body)
