"""ONNX's own conformance cases."""

import warnings
from functools import cache

from onnx.helper import get_attribute_value


@cache
def _all_cases():
    from onnx.backend.test.case.node import collect_testcases

    # Asked once and for everything, because an operator name given to this function sticks for the whole process.
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()


def conformance_cases(operator):
    """Yields (name, attributes, inputs, outputs)."""
    for case in _all_cases():
        node = case.model.graph.node[0]
        if node.op_type == operator and len(case.model.graph.node) == 1:
            values = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
            attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
            yield case.name, attributes, *case.data_sets[0]
