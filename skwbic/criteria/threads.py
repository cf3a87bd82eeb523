"""Keeps BLAS to one thread, where the last bit of a sum could send a chain another way."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> Any:
    """Return a context in which results do not depend on the number of cores or jobs."""
    return _controller().limit(limits=1, user_api="blas")
