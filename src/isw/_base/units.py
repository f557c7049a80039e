"""The CMB's mean temperature, and temperature units as headers spell them."""

import re

CMB_MICROKELVIN = 2.7255e6
MICROKELVIN = {"K": 1e6, "mK": 1e3, "µK": 1.0}

_UNSTATED = {"", "unknown", "none", "n/a", "na", "-"}
_TEMPERATURE = re.compile(r"(|m|milli|u|mu|μ|micro)k(?:elvins?)?(?:cmb|thermo(?:dynamic)?|td)*")
_PREFIXES = {"": "K", "m": "mK", "milli": "mK"}


def unit_name(unit: object) -> str | None:
    """ "K", "mK" or "µK" for a thermodynamic temperature, None where nothing is stated, else the text."""
    text = "" if unit is None else str(unit).strip()
    if text.lower() in _UNSTATED:
        return None
    # casefold turns the micro sign into the Greek letter.
    match = _TEMPERATURE.fullmatch(re.sub(r"\\(math)?rm|[\s_,(){}\[\]$\\-]", "", text.casefold()))
    return _PREFIXES.get(match[1], "µK") if match else text
