"""What a notebook runs with when the study file says nothing, for trials that call its functions over many seeds."""

from functools import cache

from analysis.study.stages import bundled, find_stages


@cache
def defaults(stage, *names):
    """Return the defaults of these parameters, or of all."""
    parameters = find_stages(bundled("notebooks"))[stage].parameters
    return {name: parameters[name].default for name in names or parameters}
