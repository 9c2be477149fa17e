"""The least that a new process does for an answer from ONNX Runtime: MODEL THREADS.

It prints the seconds that loading and the first call took, and then those of a later call.
"""

import sys
import time

import numpy as np
import onnxruntime as ort


def main() -> None:
    start = time.monotonic()
    options = ort.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[2])
    options.log_severity_level = 3  # Errors only.
    session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    feeds = {port.name: np.zeros([1, *port.shape[1:]], np.float32)}
    for _ in range(2):
        session.run(None, feeds)
        print(time.monotonic() - start, flush=True)
        start = time.monotonic()


if __name__ == "__main__":
    main()
