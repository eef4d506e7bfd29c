"""A small dataflow runtime that runs TensorFlow graphs without TensorFlow.

with millstream.Session("model.pb") as session:
    y = session.run("y", {"x": [1.0, 2.0]})
"""

from collections.abc import Callable

from millstream._errors import *  # noqa: F403

try:
    from millstream._core import *  # noqa: F403
    from millstream._core import Op as Op
    from millstream._core import __version__ as __version__
except ImportError as error:
    from millstream._libraries import explain

    raise explain(error) from None


def op(schema: str, *, pure: bool = False) -> Callable[[Callable[..., object]], Op]:
    """Makes a function an op, for the `ops` of a Graph or a Session.

    `schema` is a line such as "Cap(x: float32, limit=1.0) -> y: float32". The function gets the
    inputs as read-only arrays and the attributes by keyword. A `pure` op's result depends on those
    alone, so it may be computed once, at planning.
    """
    return lambda function: Op(schema, function, pure=pure)
