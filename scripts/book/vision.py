"""Convolutional networks, several devices, detection, segmentation and style transfer."""

from __future__ import annotations

import numpy
from d2l import mxnet as d2l
from mxnet import autograd, gluon, image, init, np, npx
from mxnet.gluon import nn
from mxnet.gluon.data.vision import transforms
from PIL import Image

from .rig import TWO, Arrays, Results, downloaded, fitted, ids, normal, plotted, stacked, weights


def _picture(name: str, pixels: numpy.ndarray | None = None) -> str:
    pixels = numpy.random.randint(256, size=(12, 10, 3)) if pixels is None else pixels
    Image.fromarray(pixels.astype("uint8")).save(path := downloaded(name), "PNG")  # which decodes the same anywhere
    return str(path)


def convolution_by_hand() -> Results:
    x = normal(4, 4)
    y = d2l.corr2d(x, np.array([[1.0, -1.0]]))
    layer = nn.Conv2D(1, kernel_size=(1, 2), use_bias=False)
    layer.initialize()
    for _ in range(2):
        with autograd.record():
            loss = (layer(x.reshape(1, 1, 4, 4)) - y.reshape(1, 1, 4, 3)) ** 2
        loss.backward()
        layer.weight.data()[:] -= 0.01 * layer.weight.grad()
    yield y, layer.weight.data().reshape((1, 2)), sum(d2l.corr2d(each, x[:2, :2]) for each in np.stack((x, x + 1)))
    back = nn.Conv2DTranspose(1, kernel_size=2, strides=2)
    back.initialize(init.Constant(x[:2, :2].reshape(1, 1, 2, 2)))
    yield back(x.reshape(1, 1, 4, 4)), nn.MaxPool2D(3, padding=1, strides=2)(x.reshape(1, 1, 4, 4))


def lenet() -> Results:
    model = d2l.LeNet()
    model.layer_summary((4, 1, 14, 14))
    yield fitted(model, Arrays(4, normal(8, 1, 14, 14), ids(10, 8, dtype="int32")))


def residual_blocks() -> Results:
    model = d2l.Classifier()
    model.lr = 0.05
    model.net = stacked(d2l.Residual(4, True, 2), d2l.ResNeXtBlock(4, 2, 1), nn.GlobalAvgPool2D(), nn.Dense(3))
    model.net.initialize(init.Xavier())
    yield fitted(model, Arrays(4, normal(8, 2, 6, 6), ids(3, 8)))


def resnet18() -> Results:
    net = d2l.resnet18(3)
    net.initialize(init.Normal(), ctx=TWO)
    yield [net(shard) for shard in gluon.utils.split_and_load(normal(2, 1, 8, 8), TWO)]
    yield net[0].params.get("weight").data(TWO[1])[0]


def several_devices() -> Results:
    batches = d2l.load_array((normal(20, 1, 4, 4), ids(3, 20, dtype="int32")), 4)
    net = stacked(nn.Conv2D(2, 3, use_bias=False), nn.BatchNorm(), nn.Dense(3), hybrid=True)
    d2l.train_ch6(net, batches, batches, 1, 0.1, TWO[0])
    yield plotted()
    net.collect_params().reset_ctx(TWO)
    net[2].collect_params().setattr("lr_mult", 3)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "wd": 0.01, "momentum": 0.9})
    d2l.train_ch13(net, batches, batches, gluon.loss.SoftmaxCrossEntropyLoss(), trainer, 1, TWO)
    yield plotted(), weights(net)


def devices_by_hand() -> Results:
    first = normal(3, 1, 2, 2)
    copies = [first.copyto(ctx) for ctx in TWO]
    for each in copies:
        each.attach_grad()
    losses = []
    with autograd.record():
        for x, y, w in zip(*d2l.split_batch(normal(4, 1, 3, 3), ids(3, 4), TWO), copies, strict=True):
            x = npx.convolution(data=x, weight=w, bias=np.ones(3, ctx=x.ctx), kernel=(2, 2), num_filter=3)
            x = npx.pooling(data=npx.relu(x), pool_type="avg", kernel=(2, 2), stride=(2, 2))
            losses.append(gluon.loss.SoftmaxCrossEntropyLoss()(x.reshape(x.shape[0], -1), y))
    for loss in losses:
        loss.backward()
    total, other = (each.grad for each in copies)
    total[:] += other.copyto(total.ctx)
    total.copyto(other)
    for each in copies:
        d2l.sgd([each], 0.1, 4)
    yield losses, copies


def augmentation() -> Results:
    picture = image.imread(_picture("a/one/1.png"))
    steps = [
        transforms.Resize(8),
        transforms.CenterCrop(6),
        transforms.ToTensor(),
        transforms.Normalize([0.5] * 3, 0.2),
    ]
    folder = gluon.data.vision.ImageFolderDataset(str(downloaded("a")))
    yield picture, folder[0], list(gluon.data.DataLoader(folder.transform_first(transforms.Compose(steps[1:])), 1))
    chance = [transforms.RandomFlipLeftRight(), transforms.RandomColorJitter(0.5, 0.5, 0.5, 0.5), steps[0]]
    shown = [step(picture) for step in (*chance, transforms.RandomResizedCrop(4, scale=(0.5, 1)))]
    d2l.show_images(shown, 2, 2)
    yield [np.zeros_like(each) for each in shown]


def anchors() -> Results:
    boxes = d2l.multibox_prior(normal(1, 3, 2, 3), sizes=[0.7, 0.4], ratios=[1, 2])
    yield boxes, npx.multibox_prior(normal(1, 3, 2, 3), sizes=[0.7, 0.4], ratios=[1, 2])
    d2l.show_bboxes(d2l.plt.gca(), boxes[0, :2] * np.array((3, 2, 3, 2)), ["a", "b"])
    truth = np.array([[[0, 0.1, 0.13, 0.5, 0.6], [1, 0.55, 0.22, 0.9, 0.93]]])
    yield d2l.box_iou(boxes[0], truth[0, :, 1:]), d2l.multibox_target(boxes, truth)
    found = d2l.multibox_detection(npx.softmax(normal(1, 3, 18), axis=1), normal(1, 72) / 5, boxes, 0.3, 0.3)
    yield found, found[0, [i for i, row in enumerate(found[0]) if row[0] != -1]]
    yield [("no", "yes")[int(row[0])] + f"{float(row[1]):.2f}" for row in found[0] if row[0] >= 0]
    regions = np.array([[0, 0, 0, 20, 20], [0, 0, 10, 30, 30]])
    yield npx.roi_pooling(normal(1, 1, 4, 4), regions, pooled_size=(2, 2), spatial_scale=0.1)


def detector() -> Results:
    for split in ("train", "val"):
        downloaded(f"bananas_{split}/label.csv", "img_name,label,a,b,c,d\n0,0,20,30,150,170\n1,0,90,70,240,210\n")
        for name in "01":
            _picture(f"bananas_{split}/images/{name}")
    [(x, truth)] = d2l.load_data_bananas(2)[0]
    head = nn.Conv2D(2 * 6, 5, strides=5)
    head.initialize()
    with autograd.record():
        maps = head(x / 255)
        boxes = d2l.multibox_prior(maps, [0.6, 0.4], [1])
        offsets, mask, classes = d2l.multibox_target(boxes, truth)
        scores, moves = (npx.batch_flatten(each.transpose(0, 2, 3, 1)) for each in (maps[:, :4], maps[:, 4:]))
        scores = scores.reshape(2, -1, 2)
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(scores, classes) + gluon.loss.L1Loss()(moves * mask, offsets * mask)
    loss.backward()
    yield x, truth, loss, head.weight.grad(), float((scores.argmax(axis=-1).astype(classes.dtype) == classes).sum())


def segmentation() -> Results:
    for split in ("train", "val"):
        downloaded(f"ImageSets/Segmentation/{split}.txt", "a b")
    for name in "ab":
        _picture(f"JPEGImages/{name}.jpg")
        _picture(
            f"SegmentationClass/{name}.png", numpy.array(d2l.VOC_COLORMAP)[numpy.random.randint(21, size=(12, 10))]
        )
    [(x, y)] = d2l.load_data_voc(2, (8, 8))[0]
    layers = gluon.model_zoo.vision.resnet18_v2().features[1:4]
    net = stacked(*layers, nn.Conv2D(21, 1), hybrid=True)
    net.initialize()
    net.add(nn.Conv2DTranspose(21, 4, padding=1, strides=2))
    net[-1].initialize(init.Constant(np.array(numpy.random.rand(21, 21, 4, 4) / 21)))
    chosen = net(x).argmax(axis=1)
    yield x, y, gluon.loss.SoftmaxCrossEntropyLoss(axis=1)(net(x), y)
    yield np.array(d2l.VOC_COLORMAP, dtype="uint8")[chosen[0].astype("int32"), :]


def style_transfer() -> Results:
    small = image.imresize(image.imread(_picture("a.png")), 5, 6, 0)
    start = np.expand_dims((small.astype("float32") / 255 - np.array([0.4, 0.5, 0.6])).transpose(2, 0, 1), axis=0)
    canvas, layer = gluon.ParameterDict(), nn.Conv2D(2, 3)
    picture = canvas.get("weight", shape=start.shape)
    canvas.initialize(init.Constant(start), force_reinit=True)
    layer.initialize()
    trainer = gluon.Trainer(canvas, "adam", {"learning_rate": 0.1})
    for _ in range(2):
        with autograd.record():
            x = picture.data()
            rows = layer(x).reshape((2, -1))
            loss = sum([np.square(np.dot(rows, rows.T)).mean(), np.abs(x[:, :, 1:] - x[:, :, :-1]).mean()])
        loss.backward()
        trainer.step(1)
        trainer.set_learning_rate(trainer.learning_rate * 0.8)
    yield float(loss), picture.data()[0].transpose(1, 2, 0).clip(0, 1)
