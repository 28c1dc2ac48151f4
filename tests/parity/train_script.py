"""An ordinary MXNet script: ``train_script.py DATA.npz START.params END.params``. It makes START if that is absent."""

import json
import os
import sys

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


class Residual(gluon.HybridBlock):
    def __init__(self, channels, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.conv = nn.Conv2D(channels, 3, padding=1)
            self.norm = nn.BatchNorm()

    def hybrid_forward(self, F, x):
        return F.relu(x + self.norm(self.conv(x)))


def accuracy():
    return (net(nd.array(data["test_x"])).argmax(axis=1) == nd.array(data["test_y"])).mean().asscalar().item()


data, start, end = np.load(sys.argv[1]), sys.argv[2], sys.argv[3]
net = nn.HybridSequential()
net.add(nn.Conv2D(16, 3, activation="relu"), Residual(16), nn.MaxPool2D(), nn.Dense(32, "tanh"), nn.Dense(10))
net.hybridize()
if not os.path.exists(start):
    net.initialize(mx.init.Xavier())
    net(nd.array(data["train_x"][:1]))
    net.save_parameters(start)
net.load_parameters(start)
report = {"start": accuracy(), "losses": []}
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.9, "wd": 1e-4})
loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
for _ in range(8):
    for first in range(0, len(data["train_x"]) - 63, 64):
        x, y = (nd.array(data[name][first : first + 64]) for name in ("train_x", "train_y"))
        with autograd.record():
            loss = loss_fn(net(x), y)
        loss.backward()
        trainer.step(64)
        report["losses"].append(loss.mean().asscalar().item())
net.save_parameters(end)
print(json.dumps(report | {"end": accuracy()}))
