"""."""

from ._mesh import SPLIT, WHOLE, devices_of, have_own_devices, sum_over_devices
from ._pooling import normalize_pooled, pools
from ._rendezvous import RendezvousQueue, abandon_rendezvous, end_step
from ._together import run_program

__all__ = [
    "RendezvousQueue",
    "SPLIT",
    "WHOLE",
    "abandon_rendezvous",
    "devices_of",
    "end_step",
    "have_own_devices",
    "normalize_pooled",
    "pools",
    "run_program",
    "sum_over_devices",
]
