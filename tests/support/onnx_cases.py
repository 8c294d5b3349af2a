"""ONNX's own conformance cases."""

from importlib import import_module

from onnx.backend.test.case import node as node_cases
from onnx.helper import get_attribute_value


def conformance_cases(operator):
    """Yields (name, attributes, inputs, outputs)."""
    # Importing an operator's module makes its cases. `collect_testcases` would take seconds to make every operator's.
    import_module(f"{node_cases.__name__}.{operator.lower()}")
    for case in node_cases._NodeTestCases:
        node = case.model.graph.node[0]
        if node.op_type == operator and len(case.model.graph.node) == 1:
            values = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
            attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
            yield case.name, attributes, *case.data_sets[0]
