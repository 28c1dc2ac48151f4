"""Every MXNet estimator of GluonTS, built small, and the series that it trains on."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import gluonts.mx as ts
import numpy as np
import pandas as pd
from gluonts.dataset.common import ListDataset
from gluonts.mx import distribution
from gluonts.mx.block.encoder import MLPEncoder
from gluonts.mx.model.canonical._estimator import MLPForecasterEstimator
from gluonts.mx.model.seq2seq._seq2seq_estimator import CNN2QRForecaster, MLP2QRForecaster
from gluonts.mx.model.tpp.deeptpp import _estimator as deeptpp

# An estimator gets those of these that it has arguments for.
SMALL = {
    "freq": "D",
    "prediction_length": 2,
    "context_length": 4,
    "batch_size": 4,
    "num_parallel_samples": 3,
    "num_layers": 1,
    "num_cells": 4,
    "dropout_rate": 0.0,
    "lags_seq": [1, 2],
    "target_dim": 3,
    "rank": 2,
    "decoder_mlp_layer": [4],
    "decoder_mlp_static_dim": 4,
    "decoder_mlp_dim_seq": [4],
    "num_hidden_dimensions": [4],
}
_STATIC = {"cardinality": [4], "embedding_dimension": 2}
_STACKS = {"num_stacks": 3, "stack_types": ["T", "S", "G"], "widths": [4], "num_blocks": [1], "num_block_layers": [1]}

# DeepTPP leaves out an argument that GluonTS's own splitter needs.
deeptpp.ContinuousTimeInstanceSplitter = functools.partial(
    deeptpp.ContinuousTimeInstanceSplitter, freq=pd.offsets.Hour()
)


def _series(rows: tuple[int, ...] = (), change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Any:
    values = np.random.default_rng(0).uniform(1, 5, (4, *rows, 40))
    entries = [{"start": "2020-01-01", "target": change(x), "feat_static_cat": [i]} for i, x in enumerate(values)]
    return ListDataset(entries, "D", one_dim_target=not rows)


def _events() -> Any:
    rng, start = np.random.default_rng(0), pd.Timestamp("2020-01-01")
    target = np.stack([np.full(19, 0.5), rng.integers(0, 3, 19)])  # evenly spaced, as its loader does not pad
    return [{"target": target, "start": start, "end": start + pd.Timedelta(hours=10), "freq": "h"}] * 2


_SEVERAL = functools.partial(_series, (3,))
_COUNTS = functools.partial(_series, change=lambda x: np.floor(x) * (np.arange(40) % 3 > 0))
_FRACTIONS = functools.partial(_series, change=lambda x: x / 6)


class Case(NamedTuple):
    """An estimator's class, its further arguments, its data, and whether its losses depend on random numbers."""

    kind: type
    options: Callable[[], dict[str, Any]] = dict
    data: Callable[[], Any] = _series
    is_random: bool = False
    hybridize: bool = True

    def build(self, trainer: Any) -> Any:
        """The estimator."""
        accepted = inspect.signature(self.kind.__init__).parameters
        return self.kind(trainer=trainer, **{key: x for key, x in SMALL.items() if key in accepted} | self.options())


def _with_output(name: str, *arguments: Any, data: Callable[[], Any] = _series) -> Case:
    return Case(ts.DeepAREstimator, lambda: {"distr_output": getattr(distribution, name)(*arguments)}, data)


def _with_dropout(cell: str) -> Case:
    options = {"dropout_rate": 0.1, "dropoutcell_type": cell, "alpha": 0.1, "beta": 0.1, "num_layers": 2}
    return Case(ts.DeepAREstimator, options.copy, is_random=True)


CASES = {
    "CanonicalRNN": Case(ts.CanonicalRNNEstimator),
    "MLPForecaster": Case(MLPForecasterEstimator, lambda: {"hidden_dim_sequence": [4]}),
    "DeepAR": Case(ts.DeepAREstimator, lambda: {"use_feat_static_cat": True, "cardinality": [4]}),
    "DeepFactor": Case(ts.DeepFactorEstimator, lambda: {"num_hidden_global": 4, "num_factors": 2, **_STATIC}),
    "DeepState": Case(ts.DeepStateEstimator, lambda: {"cardinality": [4], "past_length": 4, "add_trend": True}),
    "DeepVAR": Case(ts.DeepVAREstimator, data=_SEVERAL),
    "DeepVARHierarchical": Case(
        ts.DeepVARHierarchicalEstimator,
        lambda: {"S": np.array([[1, 1], [1, 0], [0, 1]]), "num_samples_for_loss": 3},
        _SEVERAL,
        is_random=True,
    ),
    "GaussianProcess": Case(ts.GaussianProcessEstimator, lambda: {"cardinality": 4}),
    "GPVAR": Case(ts.GPVAREstimator, data=_SEVERAL),
    "LSTNet": Case(
        ts.LSTNetEstimator,
        lambda: {"context_length": 8, "num_series": 3, "skip_size": 2, "ar_window": 2, "channels": 4, "kernel_size": 3},
        _SEVERAL,
    ),
    "NBEATS": Case(ts.NBEATSEstimator, lambda: {**_STACKS, "prediction_length": 4, "loss_function": "MASE"}),
    "NBEATSEnsemble": Case(
        ts.NBEATSEnsembleEstimator,
        lambda: {**_STACKS, "prediction_length": 4, "meta_context_length": [8], "meta_bagging_size": 1},
    ),
    "DeepRenewalProcess": Case(ts.DeepRenewalProcessEstimator, data=_COUNTS),
    "MQCNN": Case(
        ts.MQCNNEstimator, lambda: {"channels_seq": [4, 4], "dilation_seq": [1, 2], "kernel_size_seq": [2, 2]}
    ),
    "MQRNN": Case(ts.MQRNNEstimator),
    "Seq2Seq": Case(ts.Seq2SeqEstimator, lambda: {**_STATIC, "encoder": MLPEncoder([4])}),
    "MLP2QR": Case(MLP2QRForecaster, lambda: {**_STATIC, "encoder_mlp_layer": [4]}),
    "RNN2QR": Case(ts.RNN2QRForecaster, lambda: {**_STATIC, "encoder_rnn_layer": 1, "encoder_rnn_num_hidden": 4}),
    "CNN2QR": Case(CNN2QRForecaster, _STATIC.copy),
    "SimpleFeedForward": Case(ts.SimpleFeedForwardEstimator, lambda: {"batch_normalization": True}),
    "TemporalFusionTransformer": Case(ts.TemporalFusionTransformerEstimator, lambda: {"hidden_dim": 4, "num_heads": 2}),
    "DeepTPP": Case(
        ts.DeepTPPEstimator,
        lambda: {
            "freq": "h",
            "prediction_interval_length": 2,
            "context_interval_length": 2,
            "num_marks": 3,
            "num_hidden_dimensions": 4,
            "num_training_instances": 4,
        },
        _events,
        hybridize=False,
    ),
    "Transformer": Case(ts.TransformerEstimator, lambda: {"model_dim": 4, "num_heads": 2}),
    "WaveNet": Case(
        ts.WaveNetEstimator,
        lambda: {"num_bins": 8, "n_residue": 4, "n_skip": 4, "dilation_depth": 2, "train_window_length": 4},
    ),
    **{
        f"DeepAR+{cell}": _with_dropout(cell)
        for cell in ("ZoneoutCell", "RNNZoneoutCell", "VariationalDropoutCell", "VariationalZoneoutCell")
    },
    "DeepAR+imputation": Case(ts.DeepAREstimator, lambda: {"impute_missing_values": True}, is_random=True),
    "DeepAR+float64": Case(ts.DeepAREstimator, lambda: {"dtype": np.float64}),
    "DeepAR+Beta": Case(
        ts.DeepAREstimator, lambda: {"distr_output": distribution.BetaOutput(), "scaling": False}, _FRACTIONS
    ),
    "DeepAR+Gamma": _with_output("GammaOutput"),
    "DeepAR+GenPareto": _with_output("GenParetoOutput"),
    "DeepAR+Laplace": _with_output("LaplaceOutput"),
    "DeepAR+Mixture": _with_output("MixtureDistributionOutput", [ts.GaussianOutput(), distribution.LaplaceOutput()]),
    "DeepAR+NegativeBinomial": _with_output("NegativeBinomialOutput", data=_COUNTS),
    "DeepAR+PiecewiseLinear": _with_output("PiecewiseLinearOutput", 3),
    "DeepAR+Poisson": _with_output("PoissonOutput", data=_COUNTS),
}
