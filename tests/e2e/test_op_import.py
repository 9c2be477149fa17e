"""How ONNX and TFLite nodes reach plugins, and where their shapes and types come from."""

from collections.abc import Iterator

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy.testing import assert_array_equal

from tests.e2e.plugins import MARKED, Registry, X, marked, registry_in
from tests.e2e.support import require_backend
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness.libnnmux import Array, Error, load

FILL = '[shapes]\n"test::Fill" = "[input0[0] * (times or 1), input0[1]]; int64 [times or 1]"'


@pytest.fixture(scope="module")
def registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Registry]:
    with registry_in(tmp_path_factory.mktemp("registry")) as running:
        running.add("version1", "mark", settings=FILL)
        running.add("relu", "relu", "--override")
        running.add("relu", "bare", settings='domain = "test"')
        yield running


@pytest.mark.parametrize("device", ["auto", "cpu", "opencl,cpu", "onnxruntime,cpu"])
def test_a_plugin_runs_in_the_middle_of_a_model(registry: Registry, device: str) -> None:
    require_backend(registry.daemon, device.split(",")[0])
    assert_array_equal(registry.run(MARKED, device)[0], marked(1))


def test_onnx_runtime_takes_what_neither_kernels_nor_plugins_have(registry: Registry) -> None:
    require_backend(registry.daemon, "onnxruntime")
    graph = "g (float[2,3] x) => (float[2,3] y) { a = ai.onnx.ml.Binarizer(x) y = test.Mark(a) }"
    assert_array_equal(registry.run(graph)[0], (X > 0) + 1000)


def test_neighbours_are_one_partition_and_each_is_timed(registry: Registry) -> None:
    graph = """g (float[2,3] x) => (float[2,3] y) {
        a = Neg(x) b = test.Mark<gain = 2.0>(a) c = Relu(b) d = test.Mark(c) y = Neg(d) }"""
    assert_array_equal(registry.run(graph)[0], 2 * X - 3000)
    plan = registry.explain(graph)
    assert plan["partitions"] == 3
    steps = [step for step in plan["steps"] if step["device"] == "ops"]
    assert [step["op"].split(" ")[0] for step in steps] == ["test::Mark", "Relu", "test::Mark"]
    assert all(step["us"] > 0 for step in steps)
    assert [node["reason"] for node in plan["placement"][1:3]] == [
        "plugin 'mark' has it",
        "plugin 'relu' overrides it",
    ]


def test_nodes_of_one_name_are_placed_each_by_itself(registry: Registry) -> None:
    graph = """g (float[2,3] x) => (float[2,3] y) {
        [twin] a = test.Mark(x) [twin] b = Relu(a) [twin] y = Neg(b) }"""
    assert [(n["name"], n["op"], n["reason"]) for n in registry.explain(graph)["placement"]] == [
        ("twin", "test::Mark", "plugin 'mark' has it"),
        ("twin#2", "Relu", "plugin 'relu' overrides it"),
        ("twin#3", "Neg", ""),
    ]


def test_the_rule_gives_shapes_and_types(registry: Registry) -> None:
    graph = """g (float[N,3] x) => (float[A,B] y, int64[C] z) {
        a, b = test.Fill<times = 2>(x) y = Neg(a) z = Neg(b) }"""
    for x in (X, X[:1]):
        y, z = registry.run(graph, x=x)
        assert_array_equal(y, -np.tile(x + 1000, (2, 1)))
        assert_array_equal(z, np.array([0, -1]), strict=True)


def test_declared_shapes_come_before_the_rule(registry: Registry) -> None:
    (y,) = registry.run("g (float[2,3] x) => (float[4] y) { y = test.Fill(x) }")
    assert_array_equal(y, X.ravel()[:4] + 1000)


def test_named_dimensions_follow_the_inputs(registry: Registry) -> None:
    (y,) = registry.run("g (float[N,M] x) => (float[N,M] y) { y = test.Relu(x) }")
    assert_array_equal(y, X + 1000)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            "g (float[N,3] x) => (float[M,3] y) { y = test.Relu(x) }",
            r"""plugin 'bare'.*'bare.toml'.*\[shapes\].*"Relu" = "\[input0\[0\], 3\]"$""",
        ),
        (
            "g (float[2,3] x) => (float[A,B] y) { y = test.Fill<times = 9000000000000000000>(x) }",
            "plugin 'mark'.*overflows",
        ),
        (
            "g (float[2,3] x) => (float[2,3] y) { [early] y = test.Mark(x) }",
            "plugin 'mark'.*not this one$",
        ),
        (
            """g (float[2,3] x, bool c) => (float[2,3] y) { y = If(c) <
                then_branch = a () => (float[2,3] t) { t = test.Mark(x) },
                else_branch = b () => (float[2,3] e) { e = Neg(x) }> }""",
            "plugin 'mark'.*inside a branch or a loop$",
        ),
    ],
)
def test_refusals_name_the_plugin(registry: Registry, graph: str, message: str) -> None:
    with pytest.raises(Error, match=message):
        registry.run(graph)


@pytest.mark.parametrize("rows", ["2", "N"])
def test_the_built_in_runs_where_an_override_declines(registry: Registry, rows: str) -> None:
    port = f"float[{rows},3]"
    graph = f"""g ({port} x) => ({port} a, {port} b, {port} c) {{
        [early] a = Relu(x) [taken] b = Relu(x) [late] c = Relu(x) }}"""
    assert_array_equal(registry.run(graph), [X.clip(0), X + 1000, X.clip(0)])
    assert "declined node 'early' and 1 more" in registry.explain(graph)["notes"][0]


def test_many_late_declines_cost_few_compiles(registry: Registry) -> None:
    nodes = " ".join(f"[late{n}] v{n + 1} = Relu(v{n})" for n in range(200))
    graph = f"g (float[2,3] x) => (float[2,3] v200) {{ v0 = Neg(x) {nodes} }}"
    assert_array_equal(registry.run(graph)[0], (-X).clip(0))


def run_tflite(registry: Registry, x: Array, *ops: Op) -> Array:
    path = registry.root / "model.tflite"
    path.write_bytes(model_bytes(Subgraph(*ops)))
    with load(registry.daemon.address, path) as model:
        return model.infer({"t0": x})[0]


@pytest.mark.parametrize("code", ["Mark", "test::Mark"])
def test_a_tflite_operator_gets_its_options(registry: Registry, code: str) -> None:
    x, a, b, y = (Tensor(X) for _ in range(4))
    custom = Op(code, [a], [b], custom_options=bytes(flexbuffers.Dumps({"gain": 0.5})))
    result = run_tflite(registry, X, Op("NEG", [x], [a]), custom, Op("NEG", [b], [y]))
    assert_array_equal(result, X / 2 - 1000)


def test_a_tflite_operator_with_no_declared_shape_follows_the_rule(registry: Registry) -> None:
    options = bytes(flexbuffers.Dumps({"times": 3}))
    fill = Op("Fill", [Tensor(X)], [Tensor(np.zeros((), np.float32))], custom_options=options)
    assert_array_equal(run_tflite(registry, X, fill), np.tile(X + 1000, (3, 1)))


def test_a_plugin_gets_the_real_numbers_of_quantised_tensors(registry: Registry) -> None:
    x = X.astype(np.int8)
    mark = Op("Mark", [Tensor(x, scales=[20.0])], [Tensor(x, scales=[10.0], zero_point=-100)])
    assert_array_equal(run_tflite(registry, x, mark), 2 * x, strict=True)


def test_corrupt_tflite_options_are_refused(registry: Registry) -> None:
    with pytest.raises(Error, match=r"\(Mark\): its options.*FlexBuffers"):
        run_tflite(registry, X, Op("Mark", [Tensor(X)], [Tensor(X)], custom_options=b"\1\2\3\4"))


def test_a_plugin_may_read_tflite_options_itself(tmp_path) -> None:
    mark = Op("Mark", [Tensor(X)], [Tensor(X)], custom_options=np.float32(0.5).tobytes())
    with registry_in(tmp_path) as own:
        own.add("version1", "mark")
        with pytest.raises(Error, match="plugin 'mark' .* 'raw_options = true'"):
            run_tflite(own, X, mark)
        own.add("version1", "mark", settings="raw_options = true")
        assert_array_equal(run_tflite(own, X, mark), X / 2 + 1000)


def test_a_plugin_is_told_the_layout_of_images(registry: Registry) -> None:
    options = bytes(flexbuffers.Dumps({"by_layout": 1}))
    mark = Op("Mark", [Tensor(X)], [Tensor(X)], custom_options=options)
    assert_array_equal(run_tflite(registry, X, mark), 2 * X + 1000)
    graph = "g (float[2,3] x) => (float[2,3] y) { y = test.Mark<by_layout = 1>(x) }"
    assert_array_equal(registry.run(graph)[0], 3 * X + 1000)


def test_tensors_of_several_sizes_outlive_parts_in_run_after_run(registry: Registry) -> None:
    graph = """g (float[2,3] x) => (float[2,3] y, float[100,3] z) {
        a = Neg(x) b = test.Fill<times = 50>(a) c = Neg(b) d = test.Mark(c)
        e = ReduceMax<axes = [0]>(d) f = test.Mark(e) y = Add(a, f) z = Add(b, d) }"""
    with load(registry.daemon.address, registry.model(graph)) as model:
        for x in (X, 2 * X, 3 * X, 4 * X):
            y, z = model.infer({"x": x})
            assert_array_equal(y, x.max(0) + 1000 - x)
            assert_array_equal(z, np.full((100, 3), 1000))


def test_a_model_cannot_name_the_node_of_a_plugin(registry: Registry) -> None:
    with pytest.raises(Error, match="reserved"):
        registry.run('g (float[2,3] x) => (float[2,3] y) { y = nnmux.Plugin<package = "mark">(x) }')
    with pytest.raises(Error, match="not supported without a plugin"):
        run_tflite(registry, X, Op("nnmux::Plugin", [Tensor(X)], [Tensor(X)]))
