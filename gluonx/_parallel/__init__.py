"""Several contexts, in one process or many, working as one.

- ``Devices`` is their mesh. ``replica_devices`` gives the one on which a Trainer updates its parameters.
- A ``GlobalArray`` is one array over a mesh, whose shards are the contexts' arrays. ``update_globally`` changes such
  arrays in place. Its value may instead be ``Sliced``, with one part on each device, as a ``Slicing`` describes.
- The usual loop calls one context after another, so a SyncBatchNorm cannot finish the first call before the last has
  come. A ``RendezvousQueue`` pairs those calls up: ``normalize_pooled`` uses one for a layer, and ``run_program`` for a
  compiled block. ``end_step`` and ``abandon_rendezvous`` give up on contexts that never came.
"""

from ._global import GlobalArray, update_globally
from ._mesh import SPLIT, WHOLE, Devices, have_own_devices, replica_devices, sum_over_devices
from ._pooling import normalize_pooled, pools
from ._rendezvous import RendezvousQueue, abandon_rendezvous, end_step
from ._rows import sum_of_rows
from ._sliced import Sliced, on_slices
from ._slicing import Slicing, slicing_of
from ._together import run_program
