"""Fixtures for the tests of the prompt cache."""

import pytest


@pytest.fixture(scope="module")
def benches():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on models this small, more threads only wait for each other
    yield {}
    torch.set_num_threads(threads)


@pytest.fixture
def bench(request, benches, tmp_path):
    from tests.support.cached_prompts import Bench

    if request.param not in benches:
        benches[request.param] = Bench(tmp_path, *request.param.split())
    benches[request.param].start()
    return benches[request.param]
