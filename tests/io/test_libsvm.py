import numpy as np
import pytest

import gluonx as mx

CLEAN = "1 0:0.5 2:2\n-1\n3 1:4\n"
ROWS = [[0.5, 0, 2], [0, 0, 0], [0, 4, 0]]


@pytest.fixture
def read(tmp_path):
    def batches(text, encoding="utf-8", **options):
        (tmp_path / "x.svm").write_bytes(text.encode(encoding))
        return list(mx.io.LibSVMIter(data_libsvm=tmp_path / "x.svm", data_shape=3, **{"batch_size": 3} | options))

    return batches


@pytest.mark.parametrize(
    "text",
    [CLEAN, "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"), "# made by hand\n+1\t2:2e0  0:.5\n-1.0 # none\n3 qid:7 1:4"],
)
def test_spellings_of_a_file_give_one_sparse_batch(read, text):
    [batch] = read(text)
    assert isinstance(batch.data[0], mx.nd.sparse.CSRNDArray) and batch.data[0].indices.asnumpy().tolist() == [0, 2, 1]
    assert (batch.data[0].asnumpy().tolist(), batch.label[0].asnumpy().tolist()) == (ROWS, [1, -1, 3])


def test_parts_hold_each_row_once(read):
    batches = [batch for i in range(2) for batch in read(CLEAN, batch_size=1, num_parts=2, part_index=i)]
    np.testing.assert_array_equal([batch.data[0].asnumpy()[0] for batch in batches], ROWS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 0:1\n2 3:1", {}, r"line 2 has the column 3, and data_shape is \(3,\). Columns count from 0"),
        ("1 -1:1", {}, "line 1 has the column -1"),
        ("1 0:1 0:2", {}, "line 1 has a column twice"),
        ("0:1 2:1", {}, "line 1 is not one number as its label"),
        ("1 0:1,5", {}, "line 1 is not .*column:value"),
        (CLEAN, {"encoding": "utf-16"}, "Save it as UTF-8"),
        (CLEAN, {"round_batch": False}, "Leave round_batch out"),
        (CLEAN, {"label_shape": 2}, "both label_libsvm"),
        (CLEAN, {"num_parts": 4}, "Lower num_parts"),
    ],
)
def test_a_bad_file_or_option_is_explained(read, text, options, message):
    with pytest.raises(mx.MXNetError, match=message):
        read(text, **options)
