"""The reference shows our cached properties as attributes, as it shows the standard library's."""

from griffe import stdlib_decorators

stdlib_decorators["novikov_opt.numerics.caching.cached_property"] = {"cached", "property"}
