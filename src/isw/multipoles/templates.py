"""Templates under names that a chain's files can hold."""

import re
from dataclasses import replace

from isw._base.errors import InputError
from isw._base.limits import MAX_POSTERIOR_TEMPLATES
from isw.sky.templates import Template, TemplatesLike, named_templates


def chain_templates(given: TemplatesLike) -> list[Template]:
    items = named_templates(given)
    if len(items) > MAX_POSTERIOR_TEMPLATES:
        raise InputError(f"templates holds {len(items)} maps; use at most {MAX_POSTERIOR_TEMPLATES}")
    templates: list[Template] = []
    for index, template in enumerate(items):
        name = re.sub(r"\W", "_", re.sub(r"\.(fits|npy).*", "", str(template.name)) or f"template{index}")
        while any(name == other.name for other in templates) or re.fullmatch(r"a\d+_\d+(re|im)?", name):
            name += f"_{index}"
        templates.append(replace(template, name=name))
    return templates
