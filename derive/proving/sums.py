"""Sums and products of values over an index from 0 to `case.last[index]`, which is not negative."""

from derive.algebra.rational import Ratio, collect, powers_of
from derive.proving import series
from derive.proving.case import ANY, NONNEGATIVE, Atom, Case, Unprovable
from derive.proving.gammas import rising
from derive.proving.powers import Differentiate, power
from derive.proving.rewriting import substitute
from derive.proving.roots import offsets
from derive.proving.series import Summand, split_summands, term_ratio
from derive.proving.signs import divide, holds, signs, surely
from derive.proving.special import q_pochhammer

MAX_WRITTEN_OUT = 400
_MAX_OVERHANG = 3


def _terms(case: Case, body: Ratio, index: int, start: Ratio, count: int) -> Ratio:
    return sum((substitute(case, body, {index: start + k}) for k in range(count)), case.zero)


def summed(case: Case, body: Ratio, index: int) -> Ratio:
    last = case.last[index]
    if last is not None and last.integer is not None and last.integer < MAX_WRITTEN_OUT:
        return _terms(case, body, index, case.zero, last.integer + 1)
    total, left = case.zero, case.zero
    summands = split_summands(case, body, index)
    for summand in summands:
        closed = series.infinite(case, summand) if last is None else _finite(case, summand, last)
        if closed is not None:
            case.methods.add("sums in closed form")
        elif last is not None or len(summands) == 1:
            closed = _of_unknown_function(case, summand)
        if closed is None:
            left += summand.weight * summand.kernel
        else:
            total += closed
    return case.reduced(total + _kept(case, left, index) if left else total)


def _finite(case: Case, summand: Summand, last: Ratio) -> Ratio | None:
    """From its last term, if the series from its first has no normal form."""
    try:
        return series.finite(case, summand, last)
    except Unprovable:
        index = summand.index
        backwards = substitute(case, summand.weight * summand.kernel, {index: last - case.generator(index)})
        parts = [series.finite(case, part, last) for part in split_summands(case, backwards, index)]
        return None if any(part is None for part in parts) else sum(filter(None, parts), case.zero)


def _derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    atom = case.atoms[index]
    assert atom.bound is not None
    return summed(case, differentiate(atom.arguments[0]), atom.bound)


def _kept(case: Case, body: Ratio, index: int) -> Ratio:
    """In terms of a sum that is there already, read in either direction; or else a new atom."""
    last = case.last[index]
    if last is None:
        raise Unprovable  # nothing shows that it converges
    for known, atom in case.of_kind("sum"):
        if atom.bound is None or index in case.dependence[known] or (end := case.last[atom.bound]) is None:
            continue
        if (more := (last - end).integer) is not None and abs(more) <= _MAX_OVERHANG:
            mine, theirs = (body, index), (atom.arguments[0], atom.bound)
            if found := _overlap(case, *(mine + theirs if more >= 0 else theirs + mine), abs(more)):
                case.methods.add("comparison of sums term by term")
                ratio, overhang = found
                total = case.generator(known)
                return ratio * total + overhang if more >= 0 else divide(case, total - overhang, ratio)
    own = signs(case, body)
    atom = Atom(
        "sum", (body, last), None, own if own <= NONNEGATIVE else ANY, case.is_real(body), summed, _derivative, index
    )
    return case.generator(case.add(atom))


def _overlap(case: Case, long: Ratio, index: int, short: Ratio, other: int, more: int) -> tuple[Ratio, Ratio] | None:
    """c and r for which the long sum, which has `more` terms more, is c times the short one plus r."""
    k, last = case.generator(other), case.last[other]
    assert last is not None
    for before in range(more + 1):
        for image in (k, last - k):
            ratio = case.reduced(substitute(case, long, {index: image + before}) / short)
            if other not in case.variables(ratio):
                head = _terms(case, long, index, case.zero, before)
                return ratio, head + _terms(case, long, index, last + before + 1, more - before)
    return None


def _of_unknown_function(case: Case, summand: Summand) -> Ratio | None:
    """Sums of k^d c^k P(k), for an arbitrary distribution P, in terms of those that start at k = 0."""
    index, k, last = summand.index, case.generator(summand.index), case.last[summand.index]
    unknown = [each for each in case.functions_of(index, summand.kernel) if case.atoms[each].kind == "probability"]
    if len(unknown) != 1 or len(case.atoms[unknown[0]].arguments) != 1:
        return None
    ratio = term_ratio(case, summand.kernel / case.generator(unknown[0]), index)
    (count,) = case.atoms[unknown[0]].arguments
    direction = next((way for way in (1, -1) if index not in case.variables(count - way * k)), 0)
    if ratio is None or index in case.variables(ratio) or not direction or (last is None and direction < 0):
        return None
    start = count - direction * k
    if last is None and not (surely(case, 1 - ratio**2) or (ratio == 1 and index not in summand.weight.generators)):
        return None
    low, high = (start, None if last is None else start + last) if direction > 0 else (start - last, start)
    shared = next((each for each, atom in case.of_kind("integer") if atom.label == "count"), None)
    if shared is None:
        shared = case.add(Atom("integer", label="count", signs=NONNEGATIVE))
        case.last[shared] = None
    body = substitute(case, summand.weight * summand.kernel, {index: direction * (case.generator(shared) - start)})
    total = case.zero
    for part in split_summands(case, body, shared):
        for degree, weight in enumerate(powers_of(part.weight, shared)):
            if weight:
                piece = case.generator(shared) ** degree * part.kernel
                total += weight * (_from_zero(case, piece, shared, high) - _from_zero(case, piece, shared, low - 1))
    case.methods.add("comparison of the coefficients of an arbitrary distribution")
    return total


def _from_zero(case: Case, body: Ratio, index: int, last: Ratio | None) -> Ratio:
    """The sum up to `last`, which is at least -1."""
    if last is not None and last.integer is not None and last.integer < MAX_WRITTEN_OUT:
        return _terms(case, body, index, case.zero, last.integer + 1)
    for known, atom in case.of_kind("sum"):
        if atom.bound == index and atom.arguments[0] == body and len(atom.arguments) == 1 + (last is not None):
            if last is None:
                return case.generator(known)
            end = atom.arguments[1]
            if (more := (last - end).integer) is not None and abs(more) < MAX_WRITTEN_OUT:
                added, dropped = _terms(case, body, index, end + 1, more), _terms(case, body, index, last + 1, -more)
                return case.generator(known) + added - dropped
    return case.generator(case.add(Atom("sum", (body,) if last is None else (body, last), bound=index)))


def _infinite_product(case: Case, body: Ratio, index: int) -> Ratio:
    """Of factors 1 - x q^index, with 0 < q < 1, and of their reciprocals."""
    result = case.one
    for factor, times in case.factors(body)[1]:
        terms = [
            case.monomial(powers) * Ratio(part)
            for powers, part in collect(factor.numerator, case.functions_of(index, factor))
        ]
        if len(terms) != 2:
            continue
        term = -terms[0] / terms[1]
        if (q := term_ratio(case, term, index)) is None or index in case.variables(q):
            raise Unprovable
        if holds(case, q - 1):
            term, q = term**-1, q**-1
        own = q_pochhammer(case, substitute(case, term, {index: case.zero}), q)
        body, result = body / (1 - term) ** times, result * own**times
    if not case.equal(body, case.one):
        raise Unprovable
    case.methods.add("infinite products, factor by factor")
    return result


def multiplied(case: Case, body: Ratio, index: int) -> Ratio:
    last = case.last[index]
    if not body:
        return body
    if last is None:
        return _infinite_product(case, body, index)
    unit, factors = case.factors(body)
    result = power(case, case.number(unit), last + 1)
    for factor, times in factors:
        atom = case.as_atom(factor)
        if not case.functions_of(index, factor):
            own = power(case, powers_of(factor, index)[-1], last + 1)
            own *= case.product(rising(case, x, last + 1) for x in offsets(case, factor, index))
        elif atom and atom.kind == "power" and index not in case.variables(atom.arguments[0]):
            own = power(case, atom.arguments[0], summed(case, atom.arguments[1], index))
        else:
            raise Unprovable
        result = result * own**times if times > 0 else divide(case, result, own**-times)
    return case.reduced(result)
