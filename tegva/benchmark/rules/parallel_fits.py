"""Runs scikit-learn's fits side by side, and shares the cores between them."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TypeVar

from tegva.work.runners import usable_cores

Result = TypeVar("Result")
FITS_AT_ONCE = 2  # each holds its own copy of the training features


def fit_side_by_side(fits: Sequence[Callable[[], Result]]) -> list[Result]:
    """Call each function, starting in the order given, and return their results. OMP_NUM_THREADS limits the cores.

    Two fits on one core each finish about as soon as one after the other on both. They are several times faster when
    the machine is busy, because the OpenMP threads of a single fit spin while they wait for each other.
    """
    from joblib import Parallel, delayed
    from threadpoolctl import ThreadpoolController

    import_module("sklearn.ensemble")  # loads the OpenMP library, so that the controller finds it
    openmp = ThreadpoolController().select(user_api="openmp")
    cores = min([usable_cores(), *(library["num_threads"] for library in openmp.info())])
    at_once = max(1, min(FITS_AT_ONCE, cores, len(fits)))

    def on_its_share(fit: Callable[[], Result]) -> Result:
        with openmp.limit(limits=cores // at_once):
            return fit()

    return Parallel(at_once, backend="threading", batch_size=1)(delayed(on_its_share)(fit) for fit in fits)
