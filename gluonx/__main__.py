"""``python -m gluonx script.py [args]``: run a script that says ``import mxnet``, or check one with ``--check``."""

from __future__ import annotations

import argparse
import gc
import os
import runpy
import sys

import jax

from . import __version__, block, compat, context, distributed, enable_compilation_cache


def main() -> None:
    """Run the script or module named on the command line, as ``python`` would."""
    parser = argparse.ArgumentParser(
        prog="python -m gluonx", description="Run a Python program in which `import mxnet` gives gluonx."
    )
    parser.add_argument("--version", action="version", version=f"gluonx {__version__}")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    cache = parser.add_mutually_exclusive_group()
    cache.add_argument("--cache", metavar="FOLDER", help="keep compiled programs there, and not in ~/.cache/gluonx")
    cache.add_argument("--no-cache", action="store_true", help="neither keep compiled programs nor load any")
    parser.add_argument(
        "--memory-budget",
        metavar="SIZE",
        help="such as 2GiB or min, for each outermost hybridized Block and each Module that has none",
    )
    parser.add_argument(
        "--virtual-gpus", metavar="N", type=int, help="have gpu(0) to gpu(N - 1) be CPU devices, and use no real GPU"
    )
    parser.add_argument(
        "--check",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="run nothing, but list the MXNet names in these files and folders that gluonx lacks or treats differently",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="script.py [args]", help="what to run")
    options = parser.parse_args()
    if options.check:
        if any(value not in (None, False, []) for name, value in vars(options).items() if name != "check"):
            parser.error("--check takes only files and folders, and runs nothing")
        try:
            status = compat.report_on(options.check)
        except FileNotFoundError as error:
            parser.error(str(error))
        sys.exit(status)
    if not options.command:
        parser.error("name a script to run")
    program = options.command[0]
    if not options.is_module and not os.path.exists(program):
        parser.error(f"there is no file {program}")
    try:
        block.set_default_budget(options.memory_budget)
    except ValueError as error:
        parser.error(str(error))
    if options.virtual_gpus is not None:
        if options.virtual_gpus < 1:
            parser.error("--virtual-gpus needs a number from 1")
        context._use_virtual_gpus(options.virtual_gpus)
    if "GLUONX_COORDINATOR" in os.environ:
        distributed.initialize()
    if options.no_cache:
        jax.config.update("jax_compilation_cache_dir", None)
    elif options.cache:
        enable_compilation_cache(options.cache)
    elif jax.config.values["jax_enable_compilation_cache"] and jax.config.values["jax_compilation_cache_dir"] is None:
        enable_compilation_cache()
    compat.install()
    gc.freeze()  # tracing sets off many collections, which would each walk all that has been imported
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
