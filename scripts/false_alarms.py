"""How often the physical checks refuse or doubt a sound map. Run ``python -m scripts.false_alarms``."""

from collections import Counter

import numpy as np

import isw
from isw.sky.frames import FRAMES
from isw.sky.galaxies import observe_galaxies
from isw.sky.observing import observe_cmb
from tests.sky.ordinary import MASKS, any_cmb, any_counts, directions

SEEDS = 625


def outcomes(kind: str, seed: int) -> list[str]:
    rng = np.random.default_rng([seed, len(kind), 1])
    nside, frame = int(rng.choice([4, 8, 12, 16, 32, 64])), rng.choice(FRAMES)
    mask, found = MASKS[kind](directions(nside), rng), []
    for observe, values in ((observe_cmb, any_cmb(nside, rng)), (observe_galaxies, any_counts(nside, rng))):
        rubbish = [values, np.nan, 0, 1e9, 1e6 * rng.standard_normal(values.size)][seed % 5]
        skymap = isw.SkyMap(np.where(mask, values, rubbish), frame=frame, unit="uK")
        try:
            found.append("doubted" if observe(skymap, isw.SkyMap(mask, frame=frame)).doubts else "passed")
        except isw.InputError:
            found.append("refused")
    return found


if __name__ == "__main__":
    print("| Mask | Maps | Doubted | Refused |\n|---|---|---|---|")
    for kind in MASKS:
        tally = Counter(each for seed in range(SEEDS) for each in outcomes(kind, seed))
        print(f"| {kind} | {tally.total()} | {tally['doubted']} | {tally['refused']} |")
