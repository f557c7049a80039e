"""The demonstration: a detection, and the truth beside it."""

from dataclasses import replace

from isw.campaigns.demo import Demo
from isw.report import detection
from isw.report.content import Report, Table, number, with_error
from isw.report.detection import quoted


def describe(result: Demo) -> Report:
    found, control = result.detection, result.control
    (tracer,) = found.tracers
    assert found.amplitude and found.exact and control.exact and tracer.bias and tracer.bias_error
    rows = [
        ["Amplitude λ, inpainted", number(1), quoted(found.amplitude)],
        ["Amplitude λ, exact", number(1), quoted(found.exact)],
        [
            "Exact λ with the ISW signal taken out",
            number(0),
            with_error(control.exact.value, control.exact.error),
        ],
        ["Galaxy bias", number(result.true_bias, "g"), with_error(tracer.bias, tracer.bias_error)],
        ["Shot noise (sr)", number(result.true_shot_noise, ".2e"), number(found.shot_noise, ".2e")],
    ]
    note = (
        f"The ISW map's correlation with the true field is {result.map_correlation:.2f} on observed pixels."
    )
    report = detection.describe(found)
    truth = Table("The truth beside the result", ["", "Truth", "Found"], rows, [note], name="truth")
    return replace(
        report, title=f"A simulated Euclid-like sky. {report.title}", tables=[*report.tables, truth]
    )
