"""A cached property with no lock.

Under Python 3.11 the standard one has one lock for all instances. Solves in several threads would wait on it,
and a fork could leave it held.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, function: Callable[[object], object]) -> None:
            self.function, self.__doc__ = function, function.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            value = instance.__dict__[self.function.__name__] = self.function(instance)
            return value
