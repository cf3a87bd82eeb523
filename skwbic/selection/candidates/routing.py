"""The one route by which weights and other data by row reach a candidate's steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.validation import has_fit_parameter

from skwbic.estimators.inputs.validation import ROW_DATA
from skwbic.selection.candidates.wrappers import final_step, layers


def given(**params: Any) -> dict[str, Any]:
    """Return the parameters that are not None."""
    return {name: value for name, value in params.items() if value is not None}


class Delivery(NamedTuple):
    """A selector's parameters, as one candidate's `fit` takes them."""

    params: dict[str, Any]
    keys: dict[str, str]
    """The key in `params` of each parameter of the final step."""

    @property
    def row_data(self) -> dict[str, Any]:
        """What the final step gets, by its own names."""
        return {name: self.params[key] for name, key in self.keys.items()}


def deliver(estimator: Any, params: dict[str, Any]) -> Delivery:
    """Address `params` to a fresh clone: plain names go to its final step, unless it declines."""
    final, params = final_step(estimator), given(**params)
    for name in params.keys() & {"sample_weight", *ROW_DATA}:
        if not has_fit_parameter(final, name):
            raise ValueError(
                f"Every candidate is fitted to the same data, but {type(final).__name__} takes no "
                f"{name}. Leave out that candidate, or {name}."
            )
    if get_config()["enable_metadata_routing"]:
        return _by_requests(estimator, params)
    pipelines = [layer for layer in layers(estimator) if isinstance(layer, Pipeline)]
    prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in pipelines)
    params = {prefix * ("__" not in name) + name: value for name, value in params.items()}
    keys = {key.removeprefix(prefix): key for key in params if key.startswith(prefix)}
    return Delivery(params, keys)


def _by_requests(estimator: Any, params: dict[str, Any]) -> Delivery:
    final = final_step(estimator)
    requests = _answer(final, dict.fromkeys(params, True))
    keys = {name: name if request is True else request for name, request in requests.items()}
    keys = {name: key for name, key in keys.items() if key in params}
    wanted = get_routing_for_object(estimator).consumes("fit", params)
    passed = {key: value for key, value in params.items() if key in wanted or key not in requests}
    if final is not estimator:
        return Delivery(passed, keys)
    # No router stands before a bare estimator, so its aliases are resolved here.
    unknown = {key: value for key, value in passed.items() if key not in wanted}
    return Delivery(unknown | Delivery(params, keys).row_data, {name: name for name in keys})


def _answer(final: Any, answers: dict[str, bool]) -> dict[str, Any]:
    """Set those requests of `final.fit` that are still open, and return them all."""
    requests = get_routing_for_object(final).fit.requests
    if settled := {name: to for name, to in answers.items() if requests.get(name, 0) is None}:
        final.set_fit_request(**settled)
    return requests | settled


def router(owner: str, own: MetadataRequest, templates: Sequence[Any]) -> MetadataRouter:
    """Describe a selector, whose `own` requests for `fit` overrule its candidates' open ones."""
    for name in [name for name, request in own.fit.requests.items() if request is None]:
        own.fit.add_request(param=name, alias=UNUSED)
    found = MetadataRouter(owner=owner).add_self_request(own)
    for i, template in enumerate(map(clone, templates)):
        _answer(final_step(template), dict.fromkeys(own.fit.requests, False))
        mapping = MethodMapping().add(caller="fit", callee="fit")
        found.add(method_mapping=mapping, **{f"candidate_{i}": template})
    return found
