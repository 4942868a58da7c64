"""The compiled programs that a job calls, and the least work that each must do."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

_ARITHMETIC = {"add", "sub", "mul", "div", "max", "min", "exp", "expm1", "log1p", "square"}


class Peak(NamedTuple):
    """What a card can do in a second."""

    operations: float
    traffic: float  # bytes


H100 = Peak(67e12, 3.35e12)  # the SXM card's data sheet: float32, and float64 on tensor cores


class Call(NamedTuple):
    """One call of a program, with shapes in place of its arrays."""

    program: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    held: list[jax.ShapeDtypeStruct]  # all that the job has on the device as the call begins
    has_float64: bool

    @property
    def name(self) -> str:
        return f"{self.program.__module__.rpartition('.')[2]}.{self.program.__name__}"

    def traced(self) -> Any:
        with jax.enable_x64(self.has_float64):
            return self.program.trace(*self.arguments, **self.keywords)

    def work(self) -> tuple[float, float]:
        """(operations, bytes moved), at the least.

        Each argument and result crosses the memory once, and a loop of unknown length runs once.
        """
        jaxpr = self.traced().jaxpr.jaxpr
        used = {id(variable) for step in jaxpr.eqns for variable in step.invars}
        read = [variable.aval for variable in jaxpr.invars if id(variable) in used]
        made = {id(variable) for step in jaxpr.eqns for variable in step.outvars}
        written = [variable.aval for variable in jaxpr.outvars if id(variable) in made]
        if self.name in ("device_scores._rows", "device_scores._gathered"):  # they read a part
            read = []
        return _operations(jaxpr), bytes_of(read + written)


def least_seconds(work: tuple[float, float], peak: Peak) -> float:
    """The roofline: no card with this peak does the work sooner."""
    return max(work[0] / peak.operations, work[1] / peak.traffic)


def bytes_of(arrays: list[Any]) -> float:
    return float(sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays))


def _programs() -> Iterator[tuple[Any, str, Any]]:
    """(module, name, program) for each jitted function in netgame's loaded modules."""
    for module in [module for name, module in sys.modules.items() if name.startswith("netgame.")]:
        for name, value in list(vars(module).items()):
            if isinstance(value, jax.stages.Wrapped):
                yield module, name, value


@contextmanager
def recording(*, run: bool = True) -> Iterator[list[Call]]:
    """Collect the calls of netgame's programs, but for those that one makes of another.

    Without `run`, each program returns zeros, which saves compiling it for the CPU.
    """
    calls: list[Call] = []
    earlier, jit = _alive(), jax.jit

    def watched(program: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            leaves = jax.tree.leaves((arguments, keywords))
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                held = [_shape(array) for at, array in _alive().items() if at not in earlier]
                held += [_shape(leaf) for leaf in leaves if isinstance(leaf, np.ndarray)]
                shapes, named = jax.tree.map(_shape, (arguments, keywords))
                calls.append(
                    Call(program, shapes, named, held, jnp.result_type(float) == "float64")
                )
                if not run:
                    results = program.eval_shape(*arguments, **keywords)
                    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), results)
            return program(*arguments, **keywords)

        return call

    def watched_jit(function: Any, **options: Any) -> Any:
        caller = sys._getframe(1)
        is_netgames = caller.f_globals["__name__"].startswith("netgame.")
        is_for_one_call = is_netgames and caller.f_code.co_name != "<module>"
        return watched(jit(function, **options)) if is_for_one_call else jit(function, **options)

    with ExitStack() as stack:
        for module, name, program in _programs():
            stack.enter_context(patch.object(module, name, watched(program)))
        stack.enter_context(patch.object(jax, "jit", watched_jit))
        yield calls


def _alive() -> dict[int, jax.Array]:
    """By their addresses, since two arrays can share one."""
    return {
        array.unsafe_buffer_pointer() if len(array.devices()) == 1 else id(array): array
        for array in jax.live_arrays()
    }


def _shape(leaf: Any) -> Any:
    if not isinstance(leaf, jax.Array | np.ndarray):
        return leaf
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _operations(jaxpr: Jaxpr) -> float:
    return sum(map(_operations_of_step, jaxpr.eqns), 0.0)


def _operations_of_step(step: JaxprEqn) -> float:
    """XLA counts these only where there is a card, and never those of a factorisation."""
    name, inner = step.primitive.name, list(map(_operations, jaxprs_in_params(step.params)))
    if name == "cond":
        return min(inner)
    if name == "shard_map":
        return sum(inner) * float(step.params["mesh"].size)
    if inner and not name.startswith("scatter"):
        return sum(inner) * float(step.params.get("length", 1))
    variables = [*step.invars, *step.outvars]
    shapes: list[tuple[int, ...]] = [getattr(one.aval, "shape", ()) for one in variables] or [()]
    first, result = shapes[0], float(math.prod(shapes[-1]))
    match name:
        case "dot_general":
            summed = step.params["dimension_numbers"][0][0]
            return 2 * result * math.prod(first[axis] for axis in summed)
        case "cholesky":
            return result * first[-1] / 3
        case "triangular_solve":
            return result * first[-1]
        case "qr" | "svd":  # the Householder reflections with which both begin
            short, long = sorted(first)
            return 2 * short**2 * (long - short / 3)
        case "reduce_sum" | "reduce_max" | "reduce_min":
            return float(math.prod(first))
        case "scatter-add":
            return float(math.prod(shapes[2]))
    return result if name in _ARITHMETIC else 0.0
