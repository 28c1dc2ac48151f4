"""."""

from ._global import GlobalArray, update_globally
from ._mesh import SPLIT, WHOLE, Devices, have_own_devices, replica_devices, sum_over_devices
from ._pooling import normalize_pooled, pools
from ._rendezvous import RendezvousQueue, abandon_rendezvous, end_step
from ._together import run_program

__all__ = [
    "Devices",
    "GlobalArray",
    "RendezvousQueue",
    "SPLIT",
    "WHOLE",
    "abandon_rendezvous",
    "end_step",
    "have_own_devices",
    "normalize_pooled",
    "pools",
    "replica_devices",
    "run_program",
    "sum_over_devices",
    "update_globally",
]
