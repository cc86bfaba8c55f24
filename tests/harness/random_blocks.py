"""Seeded random products of block-quantised weights, whose activations may be rounded to int8.

Each block of activations is whole numbers up to 127, with one at that limit, times a scale.
Rounding loses nothing then, so every target owes NumPy's result to the digits of float32.
"""

import numpy as np

from harness.random_graphs import Nodes

MICROSOFT = {"domain": "com.microsoft"}


def packed(values, bits):
    """The last axis in whole bytes, with the first value in the lowest bits."""
    each = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    groups = values.reshape(*values.shape[:-1], -1, each)
    return (groups << bits * np.arange(each)).sum(-1).astype(np.uint8)


def unroundable(random, shape, extreme=False):
    """Floats that int8 in blocks of 32 holds exactly. Extreme ones fill any sum to its limit.
    Their scales have one bit, since float32 would round a sum of equal terms always one way."""
    steps = np.full(shape, 127) if extreme else random.integers(-127, 128, shape)
    steps[..., ::32] = 127
    scales = random.uniform(-1, 1, steps[..., ::32].shape).astype(np.float16)
    scales = np.copysign(0.5, scales) if extreme else scales
    return (steps * scales.repeat(32, -1)[..., : shape[-1]]).astype(np.float32)


class BlocksGraph(Nodes):
    def __init__(self, seed):
        super().__init__(seed)
        self.expected, self.extreme = {}, self.chance(0.2)
        rows = self.pick([[1], [1], [2], [3], [4], [5], [7], [2, 3], [13], [2, 9], [33], [261]])
        self.depth = self.pick([1, 16, 31, 32, 33, 48, 64, 96, 100, 128, 160, 320])
        self.depth = min(self.depth, 64) if rows == [261] else self.depth
        x = self.operand(unroundable(self.random, (*rows, self.depth), self.extreme), 1)
        if self.chance(0.4):
            self.declared[x][-2] = f"{x}_rows"
        for _ in range(self.between(1, 3)):
            self.product(x)

    def codes(self, shape, bits):
        """Of any range that those bits hold, or of 16 values as a table has."""
        if bits == 8 and self.chance(0.2):
            values = self.random.choice(256, 16)
        else:
            count = 2 ** self.pick([bits, bits, 5, 6, self.between(1, 8)] if bits == 8 else [bits])
            values = np.arange(count) + self.pick([0, self.between(0, 2**bits - count)])
        if self.extreme:
            limits = [values.min(), values.max()]
            return self.random.choice(limits, (shape[0], 1)).repeat(shape[1], 1)
        return self.random.choice(values, shape)

    def product(self, x):
        bits, block = self.pick([2, 4, 4, 8, 8, 8]), self.pick([16, 32, 32, 32, 64, 128])
        columns = self.pick([1, 3, 4, 8, 12, 17, 24, 32, 45, 70])
        blocks = -(-self.depth // block)
        codes = self.codes((columns, blocks * block), bits)
        scales = self.random.uniform(-0.02, 0.05, (columns, blocks))
        scales = scales.astype(self.pick([np.float16, np.float32])).astype(np.float32)
        scales = np.copysign(np.float32(1 / 32), scales) if self.extreme else scales
        form = self.pick([None, None, "packed", "float"])
        zeros = self.random.integers(0, 2**bits, scales.shape) if form else 2 ** (bits - 1)
        zeros = np.float32(zeros + 0.25 * (not self.extreme)) if form == "float" else zeros
        weights = (codes.reshape(columns, blocks, block) - np.expand_dims(zeros, -1)) * np.float64(
            scales[..., None]
        )
        weights = weights.reshape(columns, -1)
        parameters = [self.operand(scales, 0)]
        if form:
            parameters.append(self.operand(zeros if form == "float" else packed(zeros, bits), 0))
        table = packed(codes, bits)
        sizes = {"bits": bits, "block_size": block, **MICROSOFT}
        due = self.values[x] @ weights[:, : self.depth].T
        y = self.node(
            "MatMulNBits",
            x,
            self.operand(table.reshape(columns, blocks, -1), 0),
            *parameters,
            value=due,
            K=self.depth,
            N=columns,
            accuracy_level=self.pick([4, 4, 4, 0]),
            **sizes,
        )
        if self.chance(0.3):
            y = self.node("Abs", y, value=(due := abs(due)))
        # Sums are of codes, before their zero points are taken off.
        terms = abs(self.values[x]) @ abs(scales.repeat(block, 1)[:, : self.depth].T) * 2**bits
        self.expected[y] = np.float32(due), 1e-6 * terms
        if form != "float" and self.chance(0.4):
            words = self.random.integers(-columns, columns, self.pick([(1,), (2, 3)]))
            operands = self.operand(table, 0), self.operand(words, 1), *parameters
            rows = self.node("GatherBlockQuantized", *operands, value=weights[words], **sizes)
            self.expected[rows] = np.float32(weights[words]), 1e-6 * abs(weights[words])
