from functools import reduce

import pytest

from gluonx import nd
from gluonx.ops._registry import OPERATORS
from tests.parity.harness import cases_of, families

# The names that make up nine tenths of the uses in GluonCV, GluonNLP, D2L and MXNet's examples.
MOST_USED = """
array concat zeros sum batch_dot reshape broadcast_mul where contrib.BilinearResize2D slice_axis Activation expand_dims
transpose zeros_like ones waitall stack ones_like random.normal arange split squeeze clip mean
contrib.AdaptiveAvgPooling2D softmax take relu broadcast_add gather_nd log FullyConnected cast L2Normalization sigmoid
one_hot broadcast_div full pad contrib.arange_like argmax pick max image.to_tensor dot elemwise_add square exp flip
image.normalize swapaxes empty Dropout concatenate broadcast_like random.uniform abs Pooling topk Embedding log_softmax
maximum slice sqrt reshape_like SequenceMask load tile UpSampling
"""


def find(path):
    return reduce(getattr, path.split("."), nd)


def test_every_deterministic_operator_is_compared_with_mxnet():
    compared = {case.operator for family in families() for case in cases_of(family)}
    # MXNet has no halves of SyncBatchNorm. tests/parallel compares them with BatchNorm and NumPy.
    own = {"_internal._summarize_shard", "_internal._normalize_shard"}
    own |= {"_internal._softmax_loss"}  # the parity cases of SoftmaxCrossEntropyLoss run it
    # MXNet runs these only on a GPU. tests/nd/test_composed.py compares them with NumPy.
    own |= {"contrib.fft", "contrib.ifft"}
    own |= {"RMSNorm", "_internal._einsum", "matmul", "tril", "triu"}  # MXNet lacks them: see tests/test_new_work.py
    # MXNet lacks these. tests/contrib/test_decoding.py compares them with NumPy, and has MXNet run their graphs.
    own |= {"contrib.gelu_tanh", "contrib.rotary_embedding", "contrib.write_cache"}
    own |= {"sparse.adagrad_update", "sparse.retain"}  # they need sparse inputs, which tests/sparse gives MXNet
    assert {op.name for op in OPERATORS.values() if not op.takes_key and compared.isdisjoint(op.names)} == own


@pytest.mark.parametrize("path", MOST_USED.split())
def test_the_most_used_names_exist(path):
    assert callable(find(path))


def test_every_operator_is_reachable_and_documented():
    assert [path for path in OPERATORS if not find(path).__doc__] == []
