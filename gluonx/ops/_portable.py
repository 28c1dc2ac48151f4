"""Whether a trace is for a runtime other than XLA."""

import jax

# While it is true, operators leave out the forms that only serve XLA. JAX's caches of traces tell the two apart.
PORTABLE = jax.make_user_context(False)
