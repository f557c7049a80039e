"""The words and table of Metropolis chains."""

from isw.multipoles.chain import Chain
from isw.report.content import Report, Table, number


def describe(result: Chain) -> Report:
    columns = zip(result.names, result.parameters.T, result.effective_size, result.rhat, strict=True)
    rows = [
        [
            name,
            number(states.mean(), ".4g"),
            number(states.std(), ".3g"),
            number(size, ",.0f"),
            number(rhat, ".3f"),
        ]
        for name, states, size, rhat in columns
    ]
    table = Table("", ["Parameter", "Mean", "Deviation", "Effective size", "R-hat"], rows)
    return Report("Metropolis chains of the low multipoles", f"{result!r}.", [table])
