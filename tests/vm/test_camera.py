"""Runs examples/camera on the kernel's virtual camera."""

import re
import shlex

from tests.e2e.support import write_model
from tests.harness.paths import BIN
from tests.vm.machine import host_programs

# UltraFace's ports, with two fixed boxes. The second scores by the brightest value below the
# driver's text, which for colour bars of 191 is 0.5.
DETECTOR = """g (float[1,3,240,320] x) => (float[1,2,2] scores, float[1,2,4] boxes) {
    weights = Constant<value = float[1,2,2] {1, 0, 0, 1.8}>()
    row = Constant<value = int64 {200}>()
    line = Gather<axis = 2>(x, row)
    brightest = ReduceMax<keepdims = 0>(line)
    scores = Mul(weights, brightest)
    boxes = Constant<value = float[1,2,4] {0, 0, 1, 1, 0.25, 0.125, 0.5, 0.5}>()
}"""


def test_example_maps_boxes_back_to_the_frame() -> None:
    model = write_model(BIN.parent / "tests" / "detector.onnx", DETECTOR)
    daemon, example = BIN / "nnmuxd", BIN.parent / "examples" / "camera"
    script = f"""{shlex.join([str(daemon), "--socket", "/tmp/socket"])} > /dev/null 2>&1 &
        until [ -S /tmp/socket ]; do sleep 0.1; done
        NNMUX_ADDRESS=/tmp/socket {shlex.join([str(example), str(model), "/dev/video0", "3"])}"""
    with host_programs(BIN.parent) as machine:
        output = machine.check(script)
    # 1280x720 fills rows 30 to 210 of the input.
    assert len(re.findall(r"face 0\.[89]\d from \(320, 0\) to \(640, 360\)", output)) == 3, output
