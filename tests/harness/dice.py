"""The seeded choices that random graphs are made of."""

import math

import numpy as np

# Around the widths of vectors, from 4 lanes to 128, and of the groups that dot products take.
CHANNELS = [1, 2, 3, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 72, 96, 128, 131, 260]
SIDES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 19, 26]


class Dice:
    def __init__(self, seed):
        self.seed, self.random = seed, np.random.default_rng(seed)

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def picture(self):
        """Images, rows, columns and channels. One in six is large enough to share among threads."""
        least, most = (8000, 40_000) if self.chance(1 / 6) else (4, 4000)
        while True:
            shape = self.pick([1, 1, 1, 2]), self.pick(SIDES), self.pick(SIDES), self.pick(CHANNELS)
            if least <= math.prod(shape) <= most:
                return shape

    def width(self, cost):
        """A number of output channels, each of which takes `cost` multiply-adds."""
        return self.pick([count for count in CHANNELS if count == 1 or count * cost <= 3_000_000])

    def integers(self, dtype, shape):
        """Mostly of the type's whole range; or of a part of it, or its two limits alone."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if self.chance(0.1):
            return self.random.choice(np.array([low, high], dtype), shape)
        if self.chance(0.15):
            low = self.between(low, high - 15)
            high = self.between(low + 15, high)
        return self.random.integers(low, high + 1, shape).astype(dtype)

    def zero_point(self, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        middle = (low + high + 1) // 2
        near = middle + self.between(-20, 20)
        return self.pick([low, middle, middle, near, near, self.between(low, high), high])
