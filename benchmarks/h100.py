"""Compiling for H100s on a machine that has none. Nothing runs, so this gives memory and HLO, and no time or value.

It needs JAX's CUDA plugin, and the variables that ``make gpu-compile`` sets.
"""

import collections
import functools
import math
import re

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# An H100 SXM with 80 GB. The figures are those of h100_sxm.txtpb in openxla/xla (The OpenXLA Authors, Apache-2.0).
_DEVICE = {
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "clock_rate_ghz": 1.98,
    "core_count": 132,
    "cuda_compute_capability": "{major: 9 feature_extension: ACCELERATED_FEATURES}",
    "device_memory_size": 84942979072,
    "fpus_per_core": 128,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3352320000000,
    "registers_per_block_limit": 65536,
    "registers_per_core_limit": 65536,
    "shared_memory_per_block": 49152,
    "shared_memory_per_block_optin": 232448,
    "shared_memory_per_core": 233472,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "threads_per_warp": 32,
}
_COLLECTIVE = r" (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(-start)?\("


@functools.cache
def h100s(count):
    """Devices that can be compiled for, and cannot hold or run anything."""
    device = " ".join(f"{name}: {value}" for name, value in _DEVICE.items())
    text = 'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info {major: 9 minor: 10}'
    config = f"{text} gpu_device_info {{{device}}}"
    return topologies.get_topology_desc(platform="cuda", target_config=config, topology=f"1x1x{count}").devices


def compiled(function, *arguments):
    """``function`` for one H100. The arguments need only have shapes and dtypes."""
    sharding = NamedSharding(Mesh(np.array(h100s(1)), ("one",)), PartitionSpec())
    types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments)
    return jax.jit(function).lower(*types).compile()


def collectives(program):
    """For each kind of collective in a compiled program, the bytes of each one's result on a device."""
    found = collections.defaultdict(list)
    for result, kind, start in re.findall(rf"= (.*?){_COLLECTIVE}", program.as_text()):
        arrays = re.findall(r"[a-z]+(\d+)\[([\d,]*)\]", result)
        if start and kind != "all-reduce":  # its type lists the operands first
            arrays = arrays[len(arrays) // 2 :]
        found[kind].append(sum(int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", dims))) for bits, dims in arrays))
    return dict(found)
