"""What a module declares about itself: whether its batches can be folded, and whether it takes lazy matrices."""

from typing import Any, Literal, NamedTuple

_COMPUTING_METHODS = {"__call__", "setup", "combine"}


class FoldingSpec(NamedTuple):
    """The colour refinement whose equal colours have equal states in a module.

    Attributes:
        rounds: The number of rounds of message passing.
        aggregation: What a round retains of the neighbours: their multiset ("sum"), distribution or set.
        include_self: Whether a node counts among its own neighbours, which matters to "mean" and "max".
    """

    rounds: int = 1
    aggregation: Literal["sum", "mean", "max"] = "sum"
    include_self: bool = False


def get_declaration(module: Any, name: str) -> Any:
    """Return the module's attribute `name`, or None if it has none or a subclass has since changed the computation."""
    for cls in type(module).__mro__:
        if name in vars(cls):
            return getattr(module, name)
        if _COMPUTING_METHODS.intersection(vars(cls)):
            break
    return None


def find_folding_spec(module: Any, *, train: bool) -> FoldingSpec | None:
    """Return the result of `module.get_folding_spec(train)`. A module that declares nothing is not folded."""
    get_spec = get_declaration(module, "get_folding_spec")
    return get_spec(train) if get_spec else None
