"""A stack in words and tables."""

from isw._base.types import Array
from isw.report.content import Cell, Report, Table, number, rounded, with_error
from isw.stacking.results import Stack

SIGNIFICANT = 0.05
FILTERS = {"top_hat": "compensated top hat", "profile": "radial profile", "matched": "matched filter"}
_TAILS = {"both": "either sign", "cold": "cold values only", "hot": "hot values only"}


def describe_stack(result: Stack) -> Report:
    title = f"Stack on {result.objects:,} objects: {FILTERS[result.filter]}"
    measured = "The map's small-scale power differs from that spectrum's, so the errors use its own there."
    assumptions = [*result.assumptions, *[measured] * result.measured_power]
    return Report(title, _verdict(result), [_by_radius(result)], assumptions)


def _verdict(result: Stack) -> str:
    best, count = result.best, len(result.radii)
    found = (
        "The stack departs from zero" if result.pvalue < SIGNIFICANT else "The stack is consistent with zero"
    )
    value = f"{with_error(result.values[best], result.errors[best])} µK"
    radius = f"{result.best_radius:.3g}" + (" times each object's radius" if result.scaled else "°")
    if count == 1:
        sentences = [f"{found}: {value} at {radius}, with p = {result.pvalue:.2g} for {_TAILS[result.tail]}."]
    else:
        sentences = [
            f"{found}: p = {result.pvalue:.2g}, allowing for all {count} radii and {_TAILS[result.tail]}.",
            f"The most extreme is {value} at {radius}, which alone would give p = {result.best_pvalue:.2g}.",
        ]
    if result.amplitude is not None and result.amplitude_error is not None:
        amplitude = with_error(result.amplitude, result.amplitude_error)
        sentences.append(f"The amplitude is {amplitude} times what ΛCDM expects from the tracers.")
    return " ".join(sentences)


def _by_radius(result: Stack) -> Table:
    def in_microkelvin(values: Array) -> list[Cell]:
        return list(map(rounded, values, result.errors))

    columns = {
        "Radius (object radii)" if result.scaled else "Radius (°)": [
            number(each, ".3g") for each in result.radii
        ],
        "Value (µK)": in_microkelvin(result.values),
        "Error": in_microkelvin(result.errors),
        **({} if result.expected is None else {"ΛCDM": in_microkelvin(result.expected)}),
        "z": [number(z, "z.2f") for z in result.z],
        "p alone": [number(pvalue, ".2g") for pvalue in result.pvalues],
        "Objects": [number(count, ",") for count in result.counts],
    }
    notes = ["Neighbouring radii are strongly correlated."] * (len(result.radii) > 1)
    return Table(
        "", list(columns), list(zip(*columns.values(), strict=True)), [*notes, f"Seed {result.seed}."]
    )
