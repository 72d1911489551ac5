"""A layer of graph attention against PyTorch Geometric's."""

import random

import edgetide
import numpy as np
import pytest
import torch
from torch_geometric.nn import GATConv, GATv2Conv


@pytest.mark.parametrize("seed", range(300))
def test_the_forward_pass_equals_pytorch_geometrics(seed):
    torch.manual_seed(seed)
    pick = random.Random(seed).choice
    is_v2, is_bipartite, is_interactive, shares = (pick([False, True]) for _ in range(4))
    given = {
        "concat": pick([False, True]),
        "negative_slope": pick([0.2, 0.0, 0.7]),
        "add_self_loops": pick([False, True]),
        "fill_value": pick(["mean", "add", "min", "max", "mul", 0.5]),
    }
    stored = {"edge_dim": pick([None, 3]), "bias": pick([False, True]), "residual": pick([False, True])}
    stored |= {"heads": pick([1, 2, 3, 8, 16]), "dropout": 0.5} | ({"share_weights": shares} if is_v2 else {})
    widths = (5, 4) if is_bipartite and not shares else 5
    layer = (GATv2Conv if is_v2 else GATConv)(widths, pick([1, 7, 8, 33]), **given, **stored).eval()
    targets = pick([9, 15]) if is_bipartite else 12
    x = (torch.randn(12, 5), torch.randn(targets, 5 if shares else 4)) if is_bipartite else torch.randn(12, 5)
    edge_index = torch.stack([torch.randint(12, (30,)), torch.randint(targets, (30,))])
    edge_attr = torch.randn(30, 3) if stored["edge_dim"] and seed % 9 else None
    if is_bipartite and edge_attr is not None and targets > 12:
        # There PyTorch Geometric cannot fill the loops' features.
        layer.add_self_loops = given["add_self_loops"] = False
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)

    found = edgetide.graph.attend(
        x, edge_index, layer.state_dict(), edge_attr, interactive_attn=is_interactive, **given
    )
    if not is_interactive and is_v2:
        layer.register_edge_update_forward_pre_hook(lambda _, own: (*own[:2], own[2] | {"x_i": 0 * own[2]["x_i"]}))
    elif not is_interactive:
        torch.nn.init.zeros_(layer.att_dst)
    with torch.no_grad():
        output, (edges, attention) = layer(x, edge_index, edge_attr, return_attention_weights=True)
    assert np.abs(found.output - output.numpy()).max() < 1e-5
    assert (found.edge_index == edges.numpy()).all()
    assert np.abs(found.attention - attention.numpy()).max() < 1e-5


def test_a_hubs_faint_neighbours_add_nothing():
    x, weights = np.zeros((200_000, 1)), {"lin.weight": [[1.0]], "att_src": [[[1.0]]], "att_dst": [[[0.0]]]}
    x[1] = 50
    found = edgetide.graph.attend(x, [np.arange(len(x)), np.zeros(len(x), int)], weights, add_self_loops=False)
    assert found.output[0, 0] == pytest.approx(50, abs=1e-5)


def test_what_does_not_fit_is_refused():
    weights, x = GATConv(3, 2).state_dict(), np.ones((2, 3))
    for arguments, message in [
        ((x, [[0], [2]], weights), "nodes that x has"),
        ((x, [[0.5], [1]], weights), "whole numbers"),
        ((x[:, :2], [[0], [1]], weights), "lin has 6 number"),
        ((x, [[0], [1]], weights, [[1.0]]), "lin_edge has 0 number"),
        ((x * np.nan, [[0], [1]], weights), "finite"),
        ((x, [[0], [1]], {}), "state_dict"),
    ]:
        with pytest.raises(edgetide.Error, match=message):
            edgetide.graph.attend(*arguments)
