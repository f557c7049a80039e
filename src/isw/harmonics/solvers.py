"""Preconditioned conjugate gradients on a stack of systems."""

from collections.abc import Callable

import numpy as np

from isw._base.errors import ConvergenceError
from isw._base.types import Array

EXHAUSTED = 1e-10
"""A squared residual this far below the tolerance leaves only rounding to iterate on."""


def row_products(first: Array, second: Array) -> Array:
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(second), -1))


def conjugate_gradients(
    apply: Callable[[Array], Array],
    target: Array,
    precondition: Callable[[Array], Array],
    *,
    tolerance: float,
    most_iterations: int = 2000,
    inner: Callable[[Array, Array], Array] = row_products,
    on_error: bool = False,
) -> Array:
    """Solve ``apply(x) = target`` for each item on the first axis (Hestenes & Stiefel 1952).

    An item leaves the stack once its preconditioned residual has fallen by `tolerance`, so its solution
    does not depend on the others. With `on_error`, `tolerance` is instead on the solution's relative error
    in the norm that `apply` defines. Both operators must be symmetric and positive under `inner`.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual).copy()
    size = inner(residual, direction)
    first, active = size, np.arange(len(target))
    left = (size > 0).astype(float)
    gains = np.zeros((len(target), 0))
    per_item = (-1,) + (1,) * (target.ndim - 1)
    for _ in range(most_iterations):
        if not np.isfinite(size).all():
            break
        going = left > tolerance**2
        if not going.any():
            return solution
        if not going.all():
            active, size, gains = active[going], size[going], gains[going]
            residual, direction = residual[going], direction[going]
        image = apply(direction)
        step = (size / inner(direction, image)).reshape(per_item)
        solution[active if len(active) < len(target) else slice(None)] += step * direction
        residual -= step * image
        corrected = precondition(residual)
        size, previous = inner(residual, corrected), size
        direction *= (size / previous).reshape(per_item)
        direction += corrected
        left = size / first[active].astype(float)
        if on_error:
            gains = np.column_stack([gains, step.ravel() * previous])
            left = np.where(left > EXHAUSTED * tolerance**2, _error_left(gains), 0)
    raise ConvergenceError(
        f"conjugate gradients reached {np.sqrt(left.max()):.1e}, not a tolerance of {tolerance:.0e}, "
        f"within {most_iterations} iterations"
    )


def _error_left(gains: Array) -> Array:
    """The squared relative error, from what each step took off it (Strakoš & Tichý 2002).

    It is the sum of all the gains still to come, which are taken to fall as the latest ones did.
    """
    span = max(1, gains.shape[1] // 6)
    latest, earlier = gains[:, -span:].sum(1), gains[:, -2 * span : -span].sum(1)
    share = np.divide(latest, earlier - latest, out=np.full(len(gains), np.inf), where=earlier > latest)
    # A sudden fall is often followed by a pause, so the extrapolation is trusted only so far.
    return np.minimum(1, np.maximum(share, 0.25) * latest / gains.sum(1))
