"""A use of every operator that has a native kernel. Each takes x, of shape [rows, 4, 6]."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

torch.manual_seed(0)
W, V, B = torch.randn(5, 6) / 2, torch.randn(6), torch.randn(5)
PICKS = torch.tensor([3, 0, 0, 2])
UNIT = torch.rand(4) + 0.5
SQUARE = torch.randn(126, 126) / 20
LONG = torch.randn(77, 600) / 40
SPOILT = torch.where(SQUARE > 0.16, torch.nan, SQUARE)


def halves(function):
    return lambda x: function(x[:, :2], x[:, 2:])


def whole(x):
    return (x * 3).clamp(-99, 99).nan_to_num().long()


def below(x, limit):
    return whole(x).abs() % limit


def hidden(x):
    return F.linear(x, SQUARE[:, :6] * 4).relu()


def merged(x):
    return F.linear(F.linear(x, SQUARE[:, :6], SQUARE[0]), SQUARE[:5], B)


def image(x):
    return x.reshape(-1, 2, 3, 4).repeat(1, 1, 2, 2) + torch.arange(8) / 8


def layer(module, before=lambda x: x):
    for name, buffer in module.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    for parameter in module.parameters():
        if parameter.dim() == 1:
            nn.init.uniform_(parameter, -1, 1)
    return nn.Sequential(Function(before), module)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Recurring(nn.Module):
    """Gives all of a recurrent layer's results, with the rows first."""

    def __init__(self, module, before):
        super().__init__()
        self.module, self.before = module, before

    def forward(self, x):
        results = tree_leaves(self.module(self.before(x)))
        if isinstance(self.module, nn.RNNBase):
            output, *states = results
            results = [output.movedim(1 - self.module.batch_first, 0).flatten(1)]
            results += [s[i].reshape(x.shape[0], -1) for s in states for i in range(len(s))]
        return torch.cat(results, -1)


def write_slices(x):
    y = x.clone()
    row = y[:, 1]
    y[:, :, 1::2] = 0
    row.mul_(2)
    y.transpose(1, 2)[:, 0].add_(UNIT)
    return y + row[:, None]


def write_input(x):
    x.flatten(1)[:, 3].sub_(1)
    return x.relu_()


def write_copy(x):
    copy = x.transpose(1, 2).flatten(1)
    copy += 1
    return x.flatten(1) - copy


def write_mask(x):
    y = x.clone()
    y[y < 0] = 7
    y[:, PICKS[:2]] = x[:, 2:]
    return y


def without_gradients(x):
    with torch.no_grad():
        y = x.sin()
    return x + y


def edge_convolution(x):
    index = below(x[:, :1, :, None] + V[:3], 6).flatten(2).expand(-1, 4, -1)
    own = x[..., None].expand(-1, -1, -1, 3).repeat(1, 1, 1, 5)
    others = x.gather(2, index.repeat(1, 1, 5)).reshape(-1, 4, 6, 15)
    return F.conv2d(
        torch.cat([own, others - own], 1), W.flatten().repeat(8)[:192].view(24, 8, 1, 1)
    )


UNARY = """abs neg sign floor ceil trunc frac round sqrt rsqrt reciprocal square exp exp2 expm1 log
log2 log10 log1p erf erfc sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sigmoid
isnan isinf isfinite nan_to_num logical_not"""
ACTIVATIONS = """relu relu6 hardtanh leaky_relu elu celu selu silu mish hardsigmoid hardswish
softplus logsigmoid glu"""
BINARY = """add sub mul div remainder fmod maximum minimum atan2 hypot copysign eq ne lt le gt ge
logical_and logical_or logical_xor"""

# These must also treat NaN, infinity and extreme values as eager does.
ANY_VALUES = {
    **{name: getattr(torch, name) for name in UNARY.split()},
    **{name: getattr(F, name) for name in ACTIVATIONS.split()},
    **{name: halves(getattr(torch, name)) for name in BINARY.split()},
    **{f"pow{i}": partial(torch.pow, exponent=p) for i, p in enumerate([2, 3, -1, 1.7])},
    "gelu": lambda x: F.gelu(x.clamp(-1e9, 1e9)),
    "gelu_tanh": lambda x: F.gelu(x.clamp(-1e9, 1e9), approximate="tanh"),
    "scalars": lambda x: torch.add(1 - x, x[:, :1], alpha=0.5) / 4 + 2 / x,
    "clamp": lambda x: x.clamp(-1, 2) + x.clamp(min=V) + x.clamp_max(0),
    "where": lambda x: torch.where(x > 0, x, V).masked_fill(x < -1, 5),
    "threshold": lambda x: F.threshold(x, 0.5, -3),
    "amax": lambda x: x.amax(1) - x.amin((1, 2))[:, None],
    "max_dim": lambda x: x.max(2).values + x.min(2).values,
    "argmax": lambda x: x.argmax(2) * 10 + x.argmin(2) + x.max(1, keepdim=True).indices[..., 0],
    "softmax": lambda x: x.softmax(2) + x.softmax(1),
    "log_softmax": lambda x: x.clamp(min=-1e4, max=1e4).log_softmax(1),
    "logsumexp": lambda x: x.logsumexp(2),
    "sort": lambda x: x.sort(stable=True).indices
    + 9 * x.argsort(dim=1, descending=True, stable=True),
    "topk": lambda x: x.topk(2).values + x.topk(2, largest=False).values,
    "max_pool2d": layer(nn.MaxPool2d(3, 2, 1), image),
    "nan_after_relu": lambda x: F.linear(hidden(x.clamp(-9, 9)), SQUARE),
    "merged_products": lambda x: merged(x.where(x.abs() != 3e38, 1) / 64).sigmoid(),
    "nan_weight": lambda x: F.linear(hidden(x.nan_to_num().clamp(-9, 9)), SPOILT),
    "linear_nan": lambda x: F.linear(torch.where(x.isinf(), x, x.clamp(-9, 9)), W, B).relu(),
}


def in_float64(function):
    """Gives what lies beyond float32's digits too, where a result is of a usual size."""

    def run(x):
        y = function(x.double() * (1 + 1e-9))
        if y.dtype == torch.bool:
            return y
        rest = (y - y.float()) / (y.abs() + 1e-3)
        return torch.stack([y, rest.nan_to_num(0, 0, 0).clamp(-1e-6, 1e-6) * 1e8], 1)

    return run


def together(functions):
    """One case for many functions, which saves exporting each."""
    return lambda x: torch.cat([function(x).flatten(1).double() for function in functions], 1)


IN_FLOAT64 = f"{UNARY} {ACTIVATIONS} {BINARY} pow0 pow2 pow3 gelu gelu_tanh clamp where".split()
ANY_VALUES["float64"] = together(
    [in_float64(ANY_VALUES[name]) for name in IN_FLOAT64 if name != "glu"]
)

ROW_WISE = {
    "float64_scalars": lambda x: ((x.double() + 0.1) * (2**53 - 1) // 3 % 7 + (x.double() < 0.1)),
    "large_divisions": lambda x: torch.stack(
        [(whole(x) * 3**35 // d + whole(x) * 3**35 % d) % 1009 for d in (2, 7, 2**40, 3**30, -5)], 1
    ),
    "large_casts": lambda x: ((x * 1e9).long() * 3).double().float().long() % 1009,
    "elu_alpha": lambda x: F.elu(x, 0.3) + F.celu(x, 2) + F.softplus(x, 2, 3),
    "prelu": layer(nn.PReLU(4)),
    "ternary": lambda x: torch.lerp(x, V, 0.3)
    + torch.addcmul(x, x, V, value=2).addcdiv(x, UNIT[:, None]),
    "logit": lambda x: torch.logit(x.sigmoid(), 0.1),
    "rounding": lambda x: x.div(V, rounding_mode="floor") + x.div(V, rounding_mode="trunc"),
    "integers": lambda x: whole(x) // 2 + whole(x) % -3 * 2**40 - whole(x).fmod(4) ** 2,
    "bits": lambda x: (whole(x) & 5 | ~whole(x) << 2) ^ whole(x) >> 1,
    "narrow_integers": lambda x: (whole(x).to(torch.int8) * 50).to(torch.uint8) + 200,
    "large_integers": lambda x: (whole(x) + 2**60 > 2**60 + 1) & ~(whole(x) == 2.5) | (x > 2),
    "casts": lambda x: x.int()
    + x.bool().float()
    + (x > 0) * whole(x).clamp(max=2)
    + x.double().float(),
    "sum": lambda x: x.sum(1) + x.mean((1, 2))[:, None] + x.prod(1),
    "sum_of_bools": lambda x: (x > 0).sum(2) + whole(x).amax(2) + x.round().count_nonzero(2),
    "any": lambda x: (x > 2).any(1) ^ (x > -2).all(1),
    "variance": lambda x: x.var(2) + x.std(2, correction=0) + sum(torch.var_mean(x, 2)),
    "norms": lambda x: x.norm(dim=2) + x.norm(1, 2) + torch.linalg.norm(x, torch.inf, 2),
    "normalize": lambda x: F.normalize(x, dim=2),
    "scans": lambda x: x.cumsum(2) + x.cumprod(1) + (x > 0).cumsum(1),
    "long_sort": lambda x: (x.flatten(1).repeat(1, 3) + torch.arange(72) / 7).sort().values,
    "views": lambda x: x.permute(0, 2, 1).reshape(-1, 3, 8).mT.movedim(1, 2).unflatten(2, (2, 4)),
    "slices": lambda x: x[:, 1:, -5::2]
    + x[:, 0, None, :3]
    + x.narrow(1, -3, 3).flip(1, 2)[..., 3:],
    "pieces": lambda x: torch.cat(x.split([1, 3], 1)[::-1], 1) + torch.stack(x.unbind(2)[::-1], 2),
    "merged_rows": lambda x: x.reshape(-1, 6).softmax(1).reshape(-1, 24),
    "repeat": lambda x: x.repeat(1, 2, 1) + x.repeat_interleave(2, 1) + x[:, :1].tile(8, 1),
    "pad": lambda x: F.pad(x, (2, -1, 0, 1), value=3),
    "unfold": lambda x: x.unfold(2, 3, 2),
    "fills": lambda x: torch.ones_like(x) + x.new_zeros(x.shape[0], 1, 6) + torch.full((4, 1), 2.5),
    "triangles": lambda x: x.tril(1) - x.triu() + torch.eye(4, 6) + torch.arange(1, 13, 2),
    "one_hot": lambda x: F.one_hot(below(x, 3), 3),
    "gather": lambda x: x.gather(2, below(x[:, :3, :2], 6)),
    "take_along_dim": lambda x: x + W.take_along_dim(PICKS[None, :1], 0),
    "embedding": layer(nn.Embedding(7, 9), lambda x: below(x, 7)),
    "index": lambda x: x[:, PICKS] + x.index_select(1, PICKS) + W[below(x[:, :, 0], 9) - 5],
    "two_indices": lambda x: x[:, PICKS, -PICKS] + W[below(x[:, :, 0], 5), -1 - PICKS],
    "scatter": lambda x: x.scatter(2, x.argsort(2), x * 2).scatter(1, below(x[:, :1], 4), 9.0),
    "scatter_add": lambda x: x.scatter_add(2, below(x, 6), x),
    **{
        f"scatter_{how}": lambda x, how=how: x.scatter_reduce(
            2, below(x, 6), x / 2, how, include_self=how == "prod"
        )
        for how in ("sum", "prod", "mean", "amax", "amin")
    },
    "index_add": lambda x: x.index_add(1, PICKS, x, alpha=2).index_copy(1, PICKS[:2], x[:, 2:]),
    "write_slices": write_slices,
    "write_input": write_input,
    "write_copy": write_copy,
    "write_mask": write_mask,
    "without_gradients": without_gradients,
    "linear": lambda x: F.linear(x, W, B).relu() + x @ W.T * B - B,
    "deep": layer(
        nn.Sequential(nn.Linear(6, 700), nn.Tanh(), nn.Linear(700, 301), nn.Linear(301, 37))
    ),
    "after_relu": layer(
        nn.Sequential(
            *(nn.Linear(6, 77), nn.ReLU(), nn.Linear(77, 128), nn.LayerNorm(128), nn.ReLU()),
            *(nn.Linear(128, 251), nn.Dropout(), nn.ReLU(), nn.Linear(251, 3)),
        )
    ),
    "transposed_after_relu": lambda x: F.linear(hidden(x.repeat(1, 8, 1)).mT, SQUARE[:, :32])[
        :, :3
    ],
    "merged_with_residual": lambda x: F.linear(
        F.linear(hidden(x), SQUARE) + hidden(-x), SQUARE[:2]
    ),
    "long_products": lambda x: F.linear(x.flatten(1).repeat(1, 25), LONG, LONG[:, 0]).tanh(),
    "residual_after_relu": lambda x: (F.linear(hidden(x), SQUARE) + x.repeat(1, 1, 21)).relu(),
    "convolution_after_relu": layer(
        nn.Sequential(
            nn.Conv2d(2, 33, 1), nn.ReLU(), nn.Conv2d(33, 125, (2, 3), (4, 3), (3, 1), (1, 2))
        ),
        image,
    ),
    "standardised": lambda x: F.linear((x - V / 2) / (V.abs() + 1), W, B),
    "far_from_zero": lambda x: F.linear((x + 1e4 - (V + 1e4)) * 0.5, W),
    "residual": lambda x: (F.linear(x, W.T @ W, V) + x).relu(),
    "matmul": lambda x: (x @ x.mT) @ x + (W.T @ W @ x.mT).mT + (x @ V)[..., None],
    "addmm": lambda x: torch.addmm(B, x[:, 0], W.T, beta=0.5, alpha=2),
    "baddbmm": lambda x: torch.baddbmm(x[:, :, :4], x, x.mT),
    "einsum": lambda x: torch.einsum("bij, kj, bil -> blk", x, W, x)
    + torch.einsum("bij->bj", x)[..., None],
    "attention": lambda x: F.scaled_dot_product_attention(x, x.flip(1), x, is_causal=True),
    "masked_attention": lambda x: F.scaled_dot_product_attention(
        x, x, x, x[..., :4] > 0.5, scale=0.3
    ),
    "lstm": Recurring(nn.LSTM(6, 9, batch_first=True), lambda x: x),
    "deep_lstm": Recurring(
        nn.LSTM(6, 9, 2, bidirectional=True, proj_size=3), lambda x: x.transpose(0, 1)
    ),
    "gru": Recurring(
        nn.GRU(6, 5, 2, bias=False, batch_first=True, bidirectional=True), lambda x: x
    ),
    "rnn": Recurring(nn.RNN(6, 50, nonlinearity="relu", batch_first=True), lambda x: x),
    "lstm_cell": Recurring(nn.LSTMCell(6, 5), lambda x: x[:, 0]),
    "gru_cell": Recurring(nn.GRUCell(6, 5), lambda x: x[:, 0]),
    "nearest": lambda x: F.interpolate(image(x), scale_factor=(2, 1.7))
    + F.interpolate(image(x), (12, 13)),
    "bilinear": lambda x: F.interpolate(image(x), scale_factor=(0.7, 3), mode="bilinear")
    + F.interpolate(image(x), (4, 24), mode="bilinear", align_corners=True),
    "encoder": layer(nn.TransformerEncoderLayer(6, 2, 9, batch_first=True)),
    "layer_norm": layer(nn.Sequential(nn.LayerNorm(6), nn.ReLU(), nn.LayerNorm([4, 6]))),
    "rms_norm": layer(nn.RMSNorm(6)),
    "group_norm": layer(nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, affine=True))),
    "batch_norm": layer(
        nn.Sequential(nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(24, 9), nn.BatchNorm1d(9))
    ),
    "conv1d": layer(nn.Sequential(nn.Conv1d(4, 19, 3, 2, 2, 2), nn.BatchNorm1d(19), nn.ReLU())),
    "conv1d_same": layer(nn.Conv1d(4, 6, 4, padding="same", groups=2)),
    "conv2d": layer(
        nn.Sequential(nn.Conv2d(2, 9, 3, padding=1), nn.Conv2d(9, 26, (2, 3), (2, 3), 3)), image
    ),
    "depthwise": layer(
        nn.Sequential(
            *(nn.Conv2d(2, 2, (3, 2), 2, 1, groups=2), nn.Conv2d(2, 19, 1)),
            *(nn.Conv2d(19, 19, 3, 1, 2, 2, groups=19), nn.BatchNorm2d(19), nn.ReLU6()),
        ),
        image,
    ),
    "edge_convolution": edge_convolution,
    "max_pool1d": layer(nn.MaxPool1d(2, 3, 1, 2, ceil_mode=True)),
    "avg_pool2d": layer(nn.AvgPool2d(3, 2, 1, ceil_mode=True), image),
    "avg_pool1d": layer(nn.AvgPool1d(3, 2, 1, count_include_pad=False)),
    "adaptive_pools": lambda x: F.adaptive_avg_pool2d(image(x), (4, 1))
    + F.adaptive_max_pool2d(image(x), (1, 3)),
}


def pool_by_index(x):
    index = below(x[:, 0, 0], 1000) % x.shape[0]
    return torch.zeros_like(x).index_add_(0, index, x) + x[index]


def nearest_rows(x):
    rows = x.flatten(1)
    distances = (rows[:, None] - rows).square().sum(2)
    return rows[distances.argmax(1)] + (distances / -50).softmax(1) @ rows


def branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def write_diagonals(x):
    y = x.clone()
    below_it = y.diagonal(-1, 1, 2)
    y.diagonal(1, 2, 1)[:, 1:].mul_(2)
    pairs = x[:, 0] @ x[:, 1].T / 50
    pairs.diagonal().zero_()
    y += pairs.sum(1)[:, None, None]
    return y + below_it.sum(1)[:, None, None] + torch.linalg.diagonal(y.double())[..., None].float()


def write_strided(x):
    y = x.transpose(1, 2) + 1
    y.as_strided((x.shape[0], 3), (24, 2), 1).mul_(5)
    return y + y[:, 2:, 1:].as_strided((x.shape[0], 1, 4), (24, 0, 3))


MIXING_ROWS = {
    "sum_of_rows": lambda x: F.linear(x.tanh().sum(0, keepdim=True), W, B).softmax(2),
    "total": lambda x: (x / 8).sum(),
    "no_rows": lambda x: x.logsumexp(0).clamp(min=-9) + x.square().sum(0).sqrt(),
    "centred": lambda x: F.linear(x - x.mean(0), W, B) - x.amax(0)[:, :5],
    "spread": lambda x: x / (x.std(0, correction=0) + 1),
    "softmax_of_rows": lambda x: x.softmax(0) + x.log_softmax(0),
    "count": lambda x: x / x.shape[0]
    + x * x.shape[0] ** -0.5
    + torch.arange(x.shape[0])[:, None, None],
    "count_in_float64": lambda x: x.double() * x.shape[0] ** -0.5 * 1e8 % 1e3,
    "order_of_rows": lambda x: x.cumsum(0) / 8 + x.flip(0) + x.sort(0).values + x[0] - x[-1],
    "with_a_token": lambda x: torch.cat([W[None, :4], x]).cumsum(0)[1:] / 8,
    "pool_by_index": pool_by_index,
    "nearest_rows": nearest_rows,
    "gram": lambda x: x[:, 0].T @ x[:, 1] / 8,
    "rows_as_length": lambda x: F.conv1d(x[:, 0].T, W[:, :, None].repeat(1, 1, 3), B, padding=1).T,
    "encoder_of_rows": layer(nn.TransformerEncoderLayer(6, 2, 9)),
    "branch": branch,
    "write_diagonals": write_diagonals,
    "write_strided": write_strided,
}
