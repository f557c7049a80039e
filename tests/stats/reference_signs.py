"""The bootstrap's generators in plain NumPy. A seed's signs must never change."""

import numpy as np

ROTATIONS = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]


def rotated(word, bits):
    return word << bits | word >> (32 - bits)


def threefry(key, counter):
    high, low = divmod(key, 2**32)
    schedule = [low, high, 0, 0, 0x1BD11BDA ^ low ^ high]
    a, b, c, d = counter
    for step in range(13):
        if step % 4 == 0:
            a, b, c, d = (word + schedule[(step // 4 + i) % 5] for i, word in enumerate((a, b, c, d)))
            d = d + step // 4
        a, c = a + b, c + d
        b, d = rotated(d, ROTATIONS[step % 8][1]) ^ c, rotated(b, ROTATIONS[step % 8][0]) ^ a
    return a, d, c, b


def flips(key, first, resamples, count):
    """1 where a term (row) is negated in a resample (column)."""
    counter = np.zeros((4, resamples), np.uint32)
    counter[0] = first + np.arange(resamples)
    a, b, c, tick = threefry(key, counter)
    bits = []
    while len(bits) < count:
        word = a + b + tick
        a, b, c, tick = b ^ b >> 9, c + (c << 3), rotated(c, 21) + word, tick + 1
        bits.extend(word >> np.arange(32)[:, None] & 1)
    return np.array(bits[:count], float)
