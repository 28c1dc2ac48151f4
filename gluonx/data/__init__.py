"""Data sets, samplers and the loader that makes batches of them."""

from . import batchify, dataloader, dataset, sampler, vision
from ._fetching import Published as Published
from ._fetching import damaged as damaged
from ._fetching import fetch_members as fetch_members
from ._rows import adopt as adopt
from .dataloader import DataLoader
from .dataset import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from .sampler import BatchSampler, BucketSampler, FilterSampler, RandomSampler, Sampler, SequentialSampler

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "BucketSampler",
    "DataLoader",
    "Dataset",
    "FilterSampler",
    "RandomSampler",
    "RecordFileDataset",
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
    "batchify",
    "dataloader",
    "dataset",
    "sampler",
    "vision",
]
