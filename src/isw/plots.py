"""Plots of results and maps. Each function returns a matplotlib figure, and uses no pyplot state."""

from isw.report.plots.campaign import null_histogram, roc_curves, significances
from isw.report.plots.detection import (
    bandpowers,
    correlation_function,
    cross_spectrum,
    grid_significances,
    needlets,
    null_distributions,
    signal_by_scale,
    tracer_amplitudes,
    tracer_power,
)
from isw.report.plots.fit import best_fit, build_up, contours
from isw.report.plots.large_angles import angular_correlation, lmax_scans, local_variance
from isw.report.plots.multipoles import multipole_vectors, posteriors
from isw.report.plots.sky import inpainted_maps, isw_field, isw_map, sky_map
from isw.report.plots.stack import stack_by_radius, stack_image, stack_profile

__all__ = [
    "angular_correlation",
    "bandpowers",
    "best_fit",
    "build_up",
    "contours",
    "correlation_function",
    "cross_spectrum",
    "grid_significances",
    "inpainted_maps",
    "isw_field",
    "isw_map",
    "lmax_scans",
    "local_variance",
    "multipole_vectors",
    "needlets",
    "null_distributions",
    "null_histogram",
    "posteriors",
    "roc_curves",
    "signal_by_scale",
    "significances",
    "sky_map",
    "stack_by_radius",
    "stack_image",
    "stack_profile",
    "tracer_amplitudes",
    "tracer_power",
]
