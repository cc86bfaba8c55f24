"""Seeded attention: grouped, causal, windowed, capped, over a float16 cache. NumPy answers."""

import numpy as np

from harness.random_graphs import Nodes

QUERIES = [1, 1, 1, 2, 4, 5, 16, 29, 50]
PASTS = [0, 1, 7, 40, 127, 128, 300]
WIDTHS = [2, 4, 8, 12, 16, 19, 32, 64, 64, 80]


def attention(q, k, v, seen=True, scale=None, cap=0, bias=0, sinks=-np.inf):
    """In float64, of [batch, heads, sequence, width]. It gives [batch, sequence, heads * width]."""
    k, v = (np.float64(x).repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)
    scores = np.where(seen, (cap * np.tanh(scores / cap) if cap else scores) + bias, -np.inf)
    largest = np.maximum(scores.max(3, keepdims=True), sinks)
    powers = np.exp(scores - largest)
    return merged(powers / (powers.sum(3, keepdims=True) + np.exp(sinks - largest)) @ v)


def merged(x):
    return np.float32(x).swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


class AttentionGraph(Nodes):
    def __init__(self, seed):
        super().__init__(seed)
        self.batch, self.count = self.pick([1, 1, 2]), self.pick(QUERIES)
        self.shared, self.depth = self.pick([1, 2, 3]), self.pick(WIDTHS)
        self.attributes = {"domain": "com.microsoft"}
        if self.chance(0.3):
            self.attributes["scale"] = 0.75
        y = self.causal() if self.chance(0.75) else self.cross()
        self.expected = {y: (self.values[y], 3e-5 * np.abs(self.values[y]).max())}

    def name(self):
        return f"g{self.seed}_a{len(self.values)}"

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def sequence(self, x):
        name = self.operand(merged(x), 1)
        free = self.declared[name][1]
        self.declared[name] = [x.shape[0], free, x.shape[1] * x.shape[3]]
        return name

    def cross(self):
        length, batch, heads = self.pick(PASTS) + 1, self.batch, self.shared
        q = self.normal(batch, heads, self.count, self.depth)
        k = self.normal(batch, heads, length, self.depth)
        v = self.normal(batch, heads, length, self.pick(WIDTHS))
        bias = self.normal(1, self.pick([1, heads]), self.count, length) * 3
        biased = self.chance(0.5)
        return self.node(
            "MultiHeadAttention",
            self.sequence(q),
            *(self.operand(x, 1) for x in (k, v)),
            *(["", "", self.operand(bias)] if biased else []),
            value=attention(q, k, v, scale=self.attributes.get("scale"), bias=bias * biased),
            num_heads=heads,
            **self.attributes,
        )

    def causal(self):
        batch, count, past = self.batch, self.count, self.pick(PASTS)
        heads, room = self.shared * self.pick([1, 2, 3, 4, 7]), past + count
        q = self.normal(batch, heads, count, self.depth)
        news = [self.normal(batch, self.shared, count, self.depth) for _ in "kv"]
        stored = self.pick([np.float16, np.float16, np.float32])
        caches = [stored(self.normal(batch, self.shared, room, self.depth)) for _ in "kv"]
        pasts = [self.operand(cache[:, :, :past].copy(), 1) if past else "" for cache in caches]
        caches = caches if past else [np.float32(cache) for cache in caches]
        # The first sequence is the longest.
        starts = np.array([past, self.between(0, past)][:batch])
        for cache, rows in zip(caches, news, strict=True):
            for item, start in enumerate(starts):
                cache[item, :, start : start + count] = rows[item]
        behind = starts.reshape(-1, 1, 1, 1) + np.arange(count)[:, None] - np.arange(room)
        window = self.pick([-1, -1, 1, 5, 33, 150])
        cap, sinks = self.pick([0.0, 0.0, 2.0]), self.normal(heads) * 3
        sunk = self.chance(0.25)
        due = attention(
            q,
            *caches,
            seen=(behind >= 0) & ((window < 0) | (behind < window)),
            scale=self.attributes.get("scale"),
            cap=cap,
            sinks=sinks.reshape(-1, 1, 1) if sunk else -np.inf,
        )
        return self.node(
            "GroupQueryAttention",
            *map(self.sequence, [q, *news]),
            *pasts,
            self.operand(np.int32(starts + count - 1), 0.5),
            self.operand(np.array(room, np.int32), 0),
            *(["", "", "", "", self.operand(sinks)] if sunk else []),
            value=due,
            num_heads=heads,
            kv_num_heads=self.shared,
            local_window_size=window,
            softcap=cap,
            **self.attributes,
        )
