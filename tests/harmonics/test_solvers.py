import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isw.harmonics.solvers import conjugate_gradients


@pytest.mark.parametrize("on_error", [False, True])
@given(st.integers(0, 2**32), st.floats(0, 4), st.sampled_from([1e-2, 1e-5, 1e-8]))
def test_each_item_is_solved_to_the_tolerance_and_alone(on_error, seed, decades, tolerance):
    rng = np.random.default_rng(seed)
    values, target = 10 ** rng.uniform(0, decades, 2000), rng.standard_normal((3, 2000))
    target[1] = 0

    def solve(stack):
        return conjugate_gradients(
            lambda x: values * x, stack, np.copy, tolerance=tolerance, on_error=on_error
        )

    solution = solve(target)
    weights = 1 / values if on_error else np.ones(values.size)
    # The error is estimated, where the residual is known.
    allowed = (3 if on_error else 1.01) * tolerance
    assert ((values * solution - target) ** 2 @ weights <= allowed**2 * (target**2 @ weights)).all()
    assert np.array_equal(solve(target[2:]), solution[2:])
