"""Record MXNet's values: ``python -m tests.parity.record [family ...]``, with MXNet 1.9.1 installed."""

import json
import os
import sys

from .harness import RECORDED, cases_of, families


def encode(array):
    # str() of a NumPy float is the shortest text that reads back exactly.
    values = [float(str(value)) for value in array.flat] if array.dtype.kind == "f" else array.ravel().tolist()
    return {"dtype": str(array.dtype), "shape": array.shape, "values": values}


def main():
    os.environ["MXNET_MKLDNN_ENABLED"] = "0"  # the oneDNN path has bugs
    os.environ["MXNET_USE_MKLDNN_RNN"] = "0"  # or RNN would make oneDNN's state for the plain kernel, and fail
    os.environ["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"
    import mxnet

    for family in sys.argv[1:] or families():
        lines = []
        for case in cases_of(family):
            try:
                results = {key: encode(array) for key, array in case.run(mxnet, False).items()}
            except Exception as error:
                raise RuntimeError(f"MXNet cannot run {family}/{case.name}") from error
            lines.append(json.dumps({"case": case.name, "results": results}, separators=(",", ":")) + "\n")
        (RECORDED / f"{family}.jsonl").write_text("".join(lines))
        print(f"{family}: {len(lines)} cases")


if __name__ == "__main__":
    main()
