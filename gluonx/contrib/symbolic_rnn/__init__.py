"""Cells that unroll into a Symbol, and sentences in buckets, for ``BucketingModule``. ``mxnet.rnn`` is this package."""

from ..._public_paths import publish as _publish
from ._base import BaseRNNCell, RNNParams
from ._cells import GRUCell, LSTMCell, RNNCell
from ._checkpoints import do_rnn_checkpoint, load_rnn_checkpoint, save_rnn_checkpoint
from ._containers import BidirectionalCell, SequentialRNNCell
from ._fused import FusedRNNCell
from ._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell
from ._sentences import BucketSentenceIter, encode_sentences

__all__ = [
    "BaseRNNCell",
    "BidirectionalCell",
    "BucketSentenceIter",
    "DropoutCell",
    "FusedRNNCell",
    "GRUCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RNNParams",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
    "do_rnn_checkpoint",
    "encode_sentences",
    "load_rnn_checkpoint",
    "save_rnn_checkpoint",
]

_publish(__name__, globals())
