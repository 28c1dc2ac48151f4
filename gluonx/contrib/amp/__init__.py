"""Automatic mixed precision: products in 16 bits, with parameters, statistics and losses in float32."""

from ..._public_paths import publish as _publish
from ._casting import ConvertedBlock as ConvertedBlock
from ._casting import convert_hybrid_block, init, list_fp32_ops, list_lp16_ops, turn_off
from ._scaling import LossScaler, init_trainer, scale_loss, unscale

__all__ = [
    "LossScaler",
    "convert_hybrid_block",
    "init",
    "init_trainer",
    "list_fp32_ops",
    "list_lp16_ops",
    "scale_loss",
    "turn_off",
    "unscale",
]

# Whether `init` is in force. GluonNLP reads it to choose how large a negative number masks a score.
_amp_initialized = False

_publish(__name__, globals())
