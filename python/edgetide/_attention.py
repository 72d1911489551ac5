"""One layer of graph attention, with weights as PyTorch Geometric names them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._settings import spell


class Attended(NamedTuple):
    """A layer's result."""

    output: NDArray[np.float32]
    """A row for each target."""
    edge_index: NDArray[np.int64]
    """The sources and the targets of the edges, in their order. Added loops come last, and replace any others."""
    attention: NDArray[np.float32]
    """A row for each of those edges, with a column for each head."""


def _floats(values: Any) -> NDArray[np.float32]:
    return np.asarray(values.detach() if hasattr(values, "detach") else values, np.float32)


def _matrix(name: str, values: ArrayLike) -> NDArray[np.float32]:
    matrix = _floats(values)
    if matrix.ndim not in (1, 2) or not np.isfinite(matrix).all():
        raise _core.Error(f"{name} must be a matrix of finite numbers")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def attend(
    x: Any,
    edge_index: ArrayLike,
    weights: Mapping[str, ArrayLike],
    edge_attr: ArrayLike | None = None,
    *,
    concat: bool = True,
    negative_slope: float = 0.2,
    add_self_loops: bool | None = None,
    fill_value: float | str = "mean",
    interactive_attn: bool = True,
) -> Attended:
    """What a `GATConv` or `GATv2Conv` with this `state_dict()` gives once trained.

    `x` has a row for each node, or is a tuple of the sources' and the targets' rows. Loops are added unless it is a tuple.
    The other options follow from `weights`. Without `interactive_attn`, the target's weights are not used.
    """
    left = {name: _floats(values) for name, values in weights.items()}
    is_v2, sides = "att" in left, x if isinstance(x, tuple) else (x, None)
    vector = left.get("att" if is_v2 else "att_src", np.empty(0))
    if vector.ndim != 3:
        raise _core.Error("weights must be the state_dict() of a GATConv or a GATv2Conv, which has att_src or att")

    def part(name: str, is_used: bool = True) -> tuple[str, NDArray[np.float32]]:
        """A row for each input, and then any bias."""
        rows = [_matrix(name, left.pop(f"{name}.weight")).T] if f"{name}.weight" in left else []
        rows += [left.pop(key).reshape(1, -1) for key in (name, f"{name}.bias") if key in left]
        return name, _matrix(name, np.concatenate(rows)) if rows and is_used else np.empty((0, 0), np.float32)

    flags = {
        "v2": is_v2,
        "non_interactive": not interactive_attn,
        "negative_slope": negative_slope,
        "no_self_loops": sides[1] is not None if add_self_loops is None else not add_self_loops,
        "fill": "add" if fill_value == "sum" else fill_value,
        "no_bias": "bias" not in left,
        "residual": "res.weight" in left,
        "share_weights": "lin_r.weight" not in left,
    }
    parts = [
        part("lin_l" if is_v2 else "lin" if "lin.weight" in left else "lin_src"),
        part("lin_r" if is_v2 else "lin_dst", interactive_attn),
        part("lin_edge", edge_attr is not None),
        part("att" if is_v2 else "att_src"),
        part("att_dst", interactive_attn),
        part("att_edge", edge_attr is not None),
        part("res"),
        part("bias"),
    ]
    ends, (_, heads, channels) = np.asarray(edge_index), vector.shape
    if left:
        raise _core.Error(f"weights has {', '.join(left)}, which is no part of such a layer")
    if ends.ndim != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise _core.Error("edge_index must be two rows of whole numbers")
    sources, targets = _matrix("x", sides[0]), _matrix("x", sides[1]) if isinstance(x, tuple) else None
    edges = _matrix("edge_attr", np.empty((ends.shape[1], 0)) if edge_attr is None else edge_attr)
    output, pairs, shares = _core.attend(
        spell(flags), (heads, channels, concat), parts, ends.astype(np.int64), (sources, targets, edges)
    )
    if not flags["no_self_loops"]:
        ends = ends[:, ends[0] != ends[1]]
    # The edges come back in order of target.
    loops = np.arange(len(pairs) // 2 - ends.shape[1])
    places = np.argsort(np.argsort(np.concatenate([ends[1], loops]), kind="stable"))
    return Attended(
        output.reshape(-1, channels * (heads if concat else 1)),
        pairs.reshape(-1, 2)[places].T.astype(np.int64),
        shares.reshape(-1, heads)[places],
    )
