"""PyTorch code as people write it. Each function takes 24 numbers, as 3 tokens of width 8, in float64."""

import math

import torch
from torch import nn
from torch.nn import functional as F

RANDOM = torch.Generator().manual_seed(0)
FUTURE = torch.ones(3, 3, dtype=torch.bool).triu(1)
ADDED = torch.tensor([[0.5, -math.inf, 0], [1, 0, -math.inf], [0, -2, 0.25]], dtype=torch.float64)
PADDING = torch.tensor([[False, False, True]])


def normal(*shape):
    return torch.randn(*shape, generator=RANDOM, dtype=torch.float64)


def ready(module):
    """In float64 and in eval mode, with no weight or statistic left at its neutral value."""
    module = module.double().eval()
    with torch.no_grad():
        for weight in module.parameters():
            weight.copy_(normal(*weight.shape) / 2)
        for name, statistic in module.named_buffers():
            if "running" in name:
                statistic.copy_(normal(*statistic.shape).exp())
    return module


def joined(*tensors):
    return torch.cat([each.flatten() for each in tensors])


def on_tokens(*modules):
    modules = [ready(each) if isinstance(each, nn.Module) else each for each in modules]
    return lambda x: joined(*(each(x.view(1, 3, 8)) for each in modules))


W, CONTEXT = normal(8, 8) / 3, normal(1, 5, 8)
ATTENTION = ready(nn.MultiheadAttention(8, 2, dropout=0.5, batch_first=True))
TOKENS_FIRST = ready(nn.MultiheadAttention(8, 4, add_bias_kv=True, add_zero_attn=True))
TABLE = ready(nn.Embedding(4, 8))


def encoder(**options):
    layer = ready(nn.TransformerEncoderLayer(8, 2, 6, batch_first=True, **options))
    return lambda x: layer(x.view(1, 3, 8), src_mask=FUTURE)


def multihead(x):
    x = x.view(1, 3, 8)
    return joined(
        *ATTENTION(x, x, x, attn_mask=FUTURE, key_padding_mask=PADDING),
        ATTENTION(x, x, x, attn_mask=ADDED, need_weights=False)[0],
        ATTENTION(x, CONTEXT, CONTEXT, need_weights=False)[0],
    )


def tokens_first(x):
    x = x.view(3, 1, 8)
    return joined(*TOKENS_FIRST(x, x, x, key_padding_mask=PADDING, average_attn_weights=False))


def attention(x):
    q, k, v = (each.view(1, 3, 4, 2).transpose(1, 2) for each in (x, x.view(3, 8) @ W, x.view(3, 8) @ W.T))
    attend = F.scaled_dot_product_attention
    return joined(
        attend(q, k, v),
        attend(q[..., :2, :], k, v, is_causal=True),
        attend(q, k, v, ~FUTURE, scale=0.3),
        attend(q, k, v, ADDED),
        attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        attend(q, k, v, FUTURE),  # whose last row attends to nothing
    )


def by_hand(x):
    x = x.view(3, 8)
    scores = torch.einsum("id,de,je->ij", x, W, x) / math.sqrt(8)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return joined(
        scores.masked_fill(FUTURE, -math.inf).softmax(-1) @ x,
        scores.masked_fill(FUTURE, torch.finfo(x.dtype).min).softmax(-1),
        (scores + torch.full((3, 3), -math.inf).triu(1)).log_softmax(0)[2],
        torch.where(torch.arange(3)[:, None] >= torch.arange(3), scores, -math.inf).logsumexp(1),
        powers / powers.sum(-1, keepdim=True),
        (5 * torch.tanh(scores / 5)).tril(),
    )


def rope(x):
    x = x.view(3, 8)
    angles = torch.outer(torch.arange(3).to(x.dtype), 100 ** -(torch.arange(0, 8, 2, dtype=x.dtype) / 8))
    both = torch.cat([angles, angles], -1)
    first, second = x.chunk(2, -1)
    even, odd = x[..., ::2], x[..., 1::2]
    written = torch.empty_like(x)
    written[..., ::2] = even * angles.cos() - odd * angles.sin()
    written[..., 1::2] = even * angles.sin() + odd * angles.cos()
    turns = torch.polar(torch.ones_like(angles), angles)
    return joined(
        torch.view_as_real(torch.view_as_complex(x.reshape(3, 4, 2)) * turns).type_as(x),
        (x * both.cos() + torch.cat([-second, first], -1) * both.sin()) @ x.T,
        torch.stack([-odd, even], -1).flatten(-2) * angles.repeat_interleave(2, -1).sin(),
        written,
    )


def elementary(x):
    small, positive = x.tanh() / 2, x * x + 1.5
    names = "exp exp2 expm1 sin cos tan sinh cosh asin acos atan asinh atanh erf erfc log1p sigmoid square"
    return joined(
        *(getattr(torch, name)(small) for name in names.split()),
        *(getattr(torch, name)(positive) for name in ("log", "log2", "log10", "sqrt", "rsqrt", "acosh")),
        torch.sub(2**small + positive**small, 1 / positive, alpha=3),
        torch.add(1 - x**3, positive**-0.5, alpha=2),
        torch.logaddexp(x, small) + torch.addcmul(x, x, small, value=2) + torch.lerp(x, small, 0.25),
    )


def selections(x):
    rows = x.view(3, 8)
    return joined(
        torch.where(x > 0.1, x.square(), x.sin()) + x.masked_fill((x < 0) | (x >= 1), 2.5),
        x.clamp(-0.5, 0.75) + x.clamp(min=x.flip(0)) + x.clamp_max(0.1) + x.abs() * x.sign(),
        torch.maximum(x, -x.roll(1)) + torch.min(x, x.flip(0)) + (x > 0).to(x.dtype) * x,
        rows.max(1).values + rows.min(1)[0] + rows.max() + rows.amin((0, 1)) + (rows > 0).sum(1),
        rows.sort(descending=True).values + rows.sort(0)[0],
        rows.topk(2).values + rows.topk(2, largest=False)[0],
    )


def reductions(x):
    rows = x.view(3, 8)
    return joined(
        rows.var(0) + rows.std(0, correction=0) + rows.mean(0) + rows.prod(0) + rows.var(unbiased=False),
        rows.norm(dim=1) + rows.norm(3, 1) + rows.norm() + torch.linalg.vector_norm(rows, math.inf),
        rows.cumsum(1) + rows.sum() + rows.sum((0, 1), keepdim=True) + F.normalize(rows, dim=0),
        F.cosine_similarity(rows, CONTEXT[0, :3]) + torch.addmv(rows[:, 0], rows, W[0], beta=2, alpha=3),
        torch.baddbmm(ADDED.exp(), rows[None], rows.T[None], alpha=0.5) + torch.dot(x, x),
        torch.linalg.inv(rows @ rows.T) * torch.linalg.det(rows[:, :3]) + rows[:, :3].trace(),
    )


def moves(x):
    rows, order = x.sin().view(3, 8), torch.tensor([2, 0, 2])
    return joined(
        *rows.split([3, 5], 1), *rows.unbind(0), rows[order], rows[:, order], rows[order, order],
        rows[-1, None, 1:-1:2], rows[~PADDING[0]], rows.index_select(1, order),
        rows.gather(1, order[:, None]),
        rows.repeat(2, 1), rows[:, None].expand(-1, 2, -1).movedim(0, 2), rows.diagonal(1), rows[0].diag(),
        F.pad(rows, (1, -2, 0, 1), value=3.0), rows.unflatten(1, (2, 4)).permute(2, 0, 1).squeeze(),
        rows.repeat_interleave(2, 0), torch.vstack([rows, TABLE(order)]), rows.narrow(1, 2, 3),
    )  # fmt: skip


def writes(x):
    tokens = CONTEXT[0].clone()
    tokens[-3:] += x.view(3, 8)
    row = tokens[4]
    row.mul_(2).sin_()
    tokens.T[1] = x[:5] ** 2
    tokens[[0, 1], [3, 4]] = x[:2].exp()
    tokens[tokens < -1] = 0.5
    tokens.diagonal().add_(x[7])
    tokens.scatter_(1, torch.tensor([[7], [6]]), x[:4].view(2, 2).cos())
    fresh = torch.zeros(2, dtype=x.dtype)
    fresh[1] = x.relu_().sum()
    with torch.no_grad():
        return joined(tokens, row, fresh, x.new_ones(2), torch.zeros_like(x) + F.hardsigmoid(x))


SMOOTH = {
    "linear and smooth activations": on_tokens(
        nn.Linear(8, 3), nn.Linear(8, 2, bias=False), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(),
        nn.Softplus(), nn.Softplus(2), nn.LogSigmoid(), nn.GLU(), nn.Tanhshrink(),
        nn.Softmin(1), nn.Dropout(),
    ),
    "norms": on_tokens(
        nn.LayerNorm(8), nn.LayerNorm((3, 8), 0.1, bias=False), nn.RMSNorm(8), nn.RMSNorm(8, 0.5, False),
        nn.GroupNorm(3, 3), nn.GroupNorm(1, 3, 0.1), nn.BatchNorm1d(3), nn.InstanceNorm1d(3), F.normalize,
    ),
    "post-norm layer with gelu": encoder(activation="gelu"),
    "pre-norm layer with gelu": encoder(activation="gelu", norm_first=True),
    **{f.__name__: f for f in (multihead, tokens_first, attention, by_hand, rope, elementary, moves)},
}  # fmt: skip
KINKED = {
    "activations with kinks": on_tokens(
        nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(3), nn.ELU(0.7), nn.SELU(), nn.CELU(0.5),
        nn.Hardtanh(), nn.Hardswish(), nn.Softsign(), nn.Softplus(2, 1), nn.Threshold(0.1, 2),
    ),
    "post-norm layer with relu": encoder(),
    "pre-norm layer with relu": encoder(norm_first=True),
    **{f.__name__: f for f in (selections, reductions, writes)},
}  # fmt: skip
