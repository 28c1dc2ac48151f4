"""A fit for MXNet and gluonx alike. ``python -m tests.contrib.estimator.mxnet_fit`` records MXNet's checkpoint."""

import importlib
import shutil
import tempfile
from pathlib import Path

from tests.parity.harness import RECORDED, integers, normal


def fit(mx, folder, epochs, resume=True):
    e = importlib.import_module(f"{mx.__name__}.gluon.contrib.estimator")
    net = mx.gluon.nn.Dense(3)
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": mx.lr_scheduler.FactorScheduler(4, 0.5)})
    est = e.Estimator(net, mx.gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer)
    data = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(normal(24, 4), integers(24, high=3)), 8)
    saver = e.CheckpointHandler(str(folder), "estimator", resume_from_checkpoint=resume)
    est.fit(data, epochs=epochs, event_handlers=saver)
    return est


if __name__ == "__main__":
    import mxnet

    with tempfile.TemporaryDirectory() as folder:
        fit(mxnet, folder, 4, resume=False).net.save_parameters(str(RECORDED / "estimator-final.params"))
        for path in Path(folder).glob("estimator-epoch1*"):
            shutil.copy(path, RECORDED)
