"""Training in several processes, on one host or many."""

from ._joining import barrier, initialize, is_initialized, process_count, process_index

__all__ = ["barrier", "initialize", "is_initialized", "process_count", "process_index"]
