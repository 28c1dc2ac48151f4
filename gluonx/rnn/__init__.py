"""Recurrent networks: layers that take a whole sequence, and cells that take one step. Also ``gluon.rnn``."""

from .._public_paths import publish as _publish
from ..ops.recurrent import Stack as Stack
from ._base import HybridRecurrentCell, RecurrentCell
from ._base import Remembered as Remembered
from ._base import need_batch as need_batch
from ._base import need_states as need_states
from ._cells import DenseCell as DenseCell
from ._cells import GatedCell as GatedCell
from ._cells import GRUCell, LSTMCell, RNNCell
from ._containers import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from ._convolutional import (
    Conv1DGRUCell,
    Conv1DLSTMCell,
    Conv1DRNNCell,
    Conv2DGRUCell,
    Conv2DLSTMCell,
    Conv2DRNNCell,
    Conv3DGRUCell,
    Conv3DLSTMCell,
    Conv3DRNNCell,
)
from ._layers import GRU, LSTM, RNN
from ._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell
from ._modifiers import need_rates as need_rates
from ._modifiers import need_steps as need_steps
from ._sequences import checked_axis as checked_axis
from ._sequences import first_states as first_states
from ._sequences import in_form as in_form
from ._sequences import masked as masked
from ._variants import LSTMPCell, VariationalDropoutCell
from ._variants import dynamic_unroll as dynamic_unroll

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BidirectionalCell",
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "LSTMPCell",
    "ModifierCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
    "VariationalDropoutCell",
    "ZoneoutCell",
]

_publish(__name__, globals())
