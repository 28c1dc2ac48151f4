"""The Python state around traced code: attributes, closures, globals, and the containers that they hold.

1. Before the code runs, a ``Survey`` follows the names in its bytecode (``_mentions``) to each ``Slot`` that it can
   reach, and notes what that holds.
2. Afterwards the ``Outcome`` undoes what the code changed there, and keeps that as ``Writes`` to replay on each call.
3. The slots that the code may have read become ``Guards``. The program is used for as long as they hold.
"""

from ._outcome import Outcome as Outcome
from ._slots import Source as Source
from ._survey import Survey as Survey
from ._survey import Watched as Watched
from ._survey import methods_of as methods_of
