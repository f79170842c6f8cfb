"""Compiles a function with XLA, so that the program cache finds it again in another process."""

import hashlib
from collections.abc import Callable
from typing import Any

from . import program_cache
from .tensors import tf


def compiled(name: str, function: Callable[..., Any], *identity: object) -> Any:
    """As one XLA program. `identity` is all that decides what it computes, besides its arguments.

    XLA's cache key holds the names of the traced functions, which TensorFlow numbers in the order of
    tracing. So with a cache, the traced graph is imported again under names that follow from `identity`.
    """
    program = tf.function(function, jit_compile=True, autograph=False)
    if not program_cache.in_use():
        return program

    def renamed(*arguments: Any) -> Any:
        traced = tf.function(lambda *given: program(*given), autograph=False).get_concrete_function(
            *arguments
        )
        digest = hashlib.sha256(repr((identity, traced.structured_input_signature)).encode()).hexdigest()
        graph = traced.graph.as_graph_def()
        _rename_functions(graph, f"{name}_{digest[:16]}")
        # Only an eager import registers the functions with the runtime.
        with tf.init_scope():
            tf.graph_util.import_graph_def(tf.compat.v1.GraphDef(library=graph.library))
        tensors = [part for part in tf.nest.flatten(arguments) if part is not None] + traced.captured_inputs
        inputs = {own.name: given for own, given in zip(traced.inputs, tensors, strict=True)}
        outputs = tf.graph_util.import_graph_def(graph, inputs, [output.name for output in traced.outputs])
        return tf.nest.pack_sequence_as(traced.structured_outputs, outputs)

    return tf.function(renamed, autograph=False)


def _rename_functions(graph: Any, prefix: str) -> None:
    """Number a GraphDef's functions in the order of their first call."""
    functions, names = {function.signature.name: function for function in graph.library.function}, {}

    def visit(nodes: Any) -> None:
        attributes = (node.attr[key] for node in nodes for key in sorted(node.attr))
        for call in (attribute.func for attribute in attributes if attribute.HasField("func")):
            if call.name not in names:
                names[call.name] = functions[call.name].signature.name = f"{prefix}_{len(names)}"
                visit(functions[call.name].node_def)
            call.name = names[call.name]

    visit(graph.node)
