"""The real kernel, for any test that needs it. It is downloaded into tegva's cache on first use."""

import pytest

from tegva.kernel import fetch_kernel, load_kernel


@pytest.fixture(scope="session")
def kernel_path():
    return fetch_kernel()


@pytest.fixture(scope="session")
def kernel(kernel_path):
    return load_kernel(kernel_path)
