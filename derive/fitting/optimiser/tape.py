"""Formulas as a tape: a list of instructions that gives their values and, by the chain rule, their gradients."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from derive.runtime.simd.calls import call_kernel
from derive.runtime.simd.compiling import inner
from derive.runtime.simd.separate import separate

COORDINATE, CONSTANT, CALLBACK, ADD, MULTIPLY, POWER, EXP, EXPM1, LOG, LOG1P = range(10)
_GIVEN = 1  # as a constant's `left`
_FUNCTIONS = {sp.exp: EXP, expm1: EXPM1, sp.log: LOG, log1p: LOG1P}
# `left` and `right` are the operands' registers; or the number of a coordinate; or a callback's and a group's.
_INSTRUCTION = np.dtype([("operation", "i8"), ("left", "i8"), ("right", "i8"), ("constant", "f8")])

# Callback(n, g) is what callback n computes from the law's parameters in group g.
Callback = sp.Function("Callback")


class Tape(NamedTuple):
    """Instruction i fills register i. The first registers hold the coordinates."""

    instructions: np.ndarray
    parameters: np.ndarray  # groups x the law's parameters: their registers
    callbacks: int = 0  # the address of the kernel that runs callbacks; with 0 their registers are NaN


def is_elementary(formula: sp.Expr) -> bool:
    """Whether a tape can hold the formula."""
    if formula.is_Symbol or (formula.is_Atom and formula.is_number and formula.is_real):
        return True
    return formula.func in (sp.Add, sp.Mul, sp.Pow, *_FUNCTIONS) and all(map(is_elementary, formula.args))


def record_tape(
    coordinates: Sequence[sp.Symbol],
    parameters: Sequence[Sequence[sp.Expr]],
    others: Sequence[sp.Expr],
    given: Sequence[sp.Symbol] = (),
) -> tuple[Tape, dict[sp.Expr, int]]:
    """The tape of each group's parameters and of other formulas in the coordinates, and each formula's register.

    The `given` symbols are constants whose values `with_given` sets.
    """
    instructions: dict[tuple[int, int, int, float], int] = {}

    def emit(operation: int, left: int = 0, right: int = 0, constant: float = 0.0) -> int:
        return instructions.setdefault((operation, left, right, constant), len(instructions))

    registers = {coordinate: emit(COORDINATE, index) for index, coordinate in enumerate(coordinates)}
    registers |= {symbol: emit(CONSTANT, _GIVEN, index, 1.0) for index, symbol in enumerate(given)}

    def register(formula: sp.Expr) -> int:
        if formula not in registers:
            registers[formula] = translate(formula)
        return registers[formula]

    def translate(formula: sp.Expr) -> int:
        if formula.func == Callback:
            return emit(CALLBACK, *map(int, formula.args))
        if not formula.free_symbols and not formula.has(Callback):
            return emit(CONSTANT, constant=float(formula))
        if formula.is_Add or formula.is_Mul:
            operation = ADD if formula.is_Add else MULTIPLY
            return reduce(lambda left, right: emit(operation, left, right), [register(part) for part in formula.args])
        if not formula.is_Pow:
            return emit(_FUNCTIONS[formula.func], register(formula.args[0]))
        if formula.exp.free_symbols:
            return emit(EXP, emit(MULTIPLY, register(formula.exp), emit(LOG, register(formula.base))))
        return emit(POWER, register(formula.base), constant=float(formula.exp))

    found = np.array([[register(formula) for formula in group] for group in parameters], np.int64)
    for formula in others:
        register(formula)
    return Tape(np.array(list(instructions), _INSTRUCTION), found), registers


def with_given(tape: Tape, values: np.ndarray) -> Tape:
    instructions = tape.instructions.copy()
    instructions["constant"][(instructions["operation"] == CONSTANT) & (instructions["left"] == _GIVEN)] = values
    return tape._replace(instructions=instructions)


@inner
def parameters_of(registers: np.ndarray, values: np.ndarray) -> np.ndarray:
    parameters = np.empty(len(registers))
    for index in range(len(parameters)):
        parameters[index] = values[registers[index]]
    return parameters


@separate
def _run_callback(tape: Tape, register: int, values: np.ndarray, jacobian: np.ndarray) -> None:
    """A callback has the signature of a likelihood kernel, and reads only its own number and the parameters."""
    registers = tape.parameters[tape.instructions[register].right]
    number, value, gradient = np.empty(1, np.int64), np.empty((1, 1)), np.empty((1, 1, len(registers)))
    number[0], parameters = tape.instructions[register].left, parameters_of(registers, values)
    if tape.callbacks and call_kernel(tape.callbacks, (number, number, parameters, parameters, value, gradient)):
        values[register] = value[0, 0]
        for column in range(jacobian.shape[1]):
            for index in range(len(parameters)):
                jacobian[register, column] += gradient[0, 0, index] * jacobian[registers[index], column]
    else:
        values[register] = np.nan


@separate
def run_tape(tape: Tape, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every register's value, and the Jacobian: registers x coordinates."""
    values, jacobian = np.empty(len(tape.instructions)), np.zeros((len(tape.instructions), len(x)))
    for register in range(len(values)):
        instruction = tape.instructions[register]
        operation, first, second = instruction.operation, instruction.left, instruction.right
        constant = instruction.constant
        if operation == COORDINATE:
            values[register], jacobian[register, first] = x[first], 1.0
            continue
        if operation == CONSTANT:
            values[register] = constant
            continue
        if operation == CALLBACK:
            _run_callback(tape, register, values, jacobian)
            continue
        left, right, by_right = values[first], values[second], 0.0
        if operation == ADD:
            value, by_left, by_right = left + right, 1.0, 1.0
        elif operation == MULTIPLY:
            value, by_left, by_right = left * right, right, left
        elif operation == POWER:
            value = 1.0 / left if constant == -1.0 else left**constant
            by_left = -value * value if constant == -1.0 else constant * left ** (constant - 1.0)
        elif operation == EXP:
            value = by_left = math.exp(left)
        elif operation == EXPM1:
            value = math.expm1(left)
            by_left = 1.0 + value
        elif operation == LOG:
            value, by_left = math.log(left), 1.0 / left
        else:
            value, by_left = math.log1p(left), 1.0 / (1.0 + left)
        values[register] = value
        for column in range(len(x)):
            jacobian[register, column] = by_left * jacobian[first, column] + by_right * jacobian[second, column]
    return values, jacobian
