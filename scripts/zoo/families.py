"""Which model stands for each family, and how it is built and fed. A family is a module of its package's zoo."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

REGISTRIES = {"gluoncv2": "gluoncv2.model_provider", "gluoncv": "gluoncv.model_zoo.model_zoo"}
# These download graphs of int8 operators.
QUANTIZED = "gluoncv/quantized"


@dataclass
class Case:
    """``model`` defaults to the family's first, and ``shape``, which has no batch axis, to the model's ``in_size``."""

    model: str = ""
    shape: tuple[int, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    # Further inputs: a shape is drawn at random, and a list is taken as it is.
    extra: tuple[Any, ...] = ()
    batch: int = 1
    # The model holds an autograd.Function, which can be called only once.
    single_use: bool = False
    # What is differentiated, given the network and its input, where MXNet cannot differentiate the whole network.
    part: Callable[..., Any] | None = None
    adjust: Callable[[Any], None] = lambda net: None


def image(size: int, model: str = "", **options: Any) -> Case:
    return Case(model, (3, size, size), options)


def sized(size: int, model: str = "", **options: Any) -> Case:
    return image(size, model, in_size=(size, size), **options)


def speech(model: str = "") -> Case:
    return Case(model, (64, 40), {"in_channels": 64, "from_audio": False}, ([38],))


def _before_decoding(net: Any, x: Any) -> list[Any]:
    features = net.base_network(x)
    return [head(features) for head in net.heads]


def _backbone(net: Any, x: Any) -> Any:
    return net.base_network.base_network(x)


def _ssd_heads(net: Any, x: Any) -> list[Any]:
    levels = zip(net.features(x), net.class_predictors, net.box_predictors, strict=True)
    return [head(features) for features, *heads in levels for head in heads]


def _pyramid(net: Any, x: Any) -> Any:
    return net.features(x)


def _few_proposals(net: Any) -> None:
    # Among a thousand, some scores are so close that rounding orders them.
    net._rpn_test_post_nms = net.rpn._test_post_nms = 20


def rcnn(model: str, **options: Any) -> Case:
    return Case(model, (3, 128, 128), options | BARE, part=_pyramid, adjust=_few_proposals)


BARE = {"pretrained_base": False}
GLUONCV2 = {
    "resnesta": Case("resnesta18"),
    "dla": Case("dla46c"),
    "squeezenet": Case("squeezenet_v1_1"),
    "shufflenet": Case("shufflenet_g3_wd4"),
    "mobilenet": Case("mobilenet_wd4"),
    "mobilenetb": Case("mobilenetb_wd4"),
    "fdmobilenet": Case("fdmobilenet_wd4"),
    "mobilenetv2": Case("mobilenetv2_wd4"),
    "mobilenet_cub": Case("fdmobilenet_wd4_cub"),
    "igcv3": Case("igcv3_wd4"),
    "mnasnet": Case("mnasnet_small"),
    "drn": Case("drnd22"),
    "proxylessnas": Case("proxylessnas_gpu"),
    "proxylessnas_cub": Case("proxylessnas_gpu_cub"),
    "densenet_cifar": Case("densenet40_k12_bc_cifar10"),
    "isqrtcovresnet": Case(single_use=True),
    "ntsnet_cub": image(448),
    **{name: sized(96) for name in ("fcn8sd", "pspnet", "deeplabv3", "danet", "bisenet", "cgnet", "dabnet")},
    **{name: sized(128) for name in ("fpenet", "lednet", "sinet", "ibppose_coco")},
    "centernet": sized(128, return_heatmap=True),
    **{name: sized(192) for name in ("icnet", "fastscnn")},
    **{name: sized(64, return_heatmap=True) for name in ("alphapose_coco", "simplepose_coco", "lwopenpose_cmupan")},
    "simpleposemobile_coco": sized(64, return_heatmap=True),
    "superpointnet": Case(shape=(1, 64, 64), options={"in_size": (64, 64), "batch_size": 1}),
    "lffd": image(128),
    "visemenet": Case(shape=(8, 195), extra=((76,),), batch=34),
    "voca": Case(shape=(1, 16, 29), extra=([3],)),
    "nvpattexp": Case(shape=(8, 16, 29), extra=([3],)),
    **{name: speech() for name in ("jasper", "jasperdr", "quartznet")},
}
GLUONCV = {
    **{name: image(64) for name in ("resnet", "resnetv1b", "pruned_resnet.resnetv1b_pruned", "yolo.darknet")},
    **{name: image(32) for name in ("vgg", "cifarresnet", "cifarwideresnet", "cifarresnext")},
    "se_resnet": image(64, "se_resnet18_v1"),
    "resnext": image(64),
    "senet": image(64),
    "squeezenet": image(224, "squeezenet1.1"),
    "inception": image(299),
    "xception": image(299),
    "mobilenet": image(64, "mobilenet0.25"),
    "mobilenetv3": image(64, "mobilenetv3_small"),
    "hrnet": image(64, "hrnet_w18_small_v1_c"),
    "residual_attentionnet": image(32, "cifar_residualattentionnet56"),
    "fcn": image(64, crop_size=64, **BARE),
    "pspnet": image(64, "psp_resnet50_ade", crop_size=64, **BARE),
    "deeplabv3": image(64, "deeplab_resnet50_ade", crop_size=64, **BARE),
    "deeplabv3_plus": image(64, "get_deeplab_plus", crop_size=64, **BARE),
    "deeplabv3b_plus": image(64, crop_size=64, **BARE),
    "danet": image(64, crop_size=64, **BARE),
    "icnet": image(192, crop_size=192, **BARE),
    "fastscnn": image(192, crop_size=192),
    "simple_pose.simple_pose_resnet": image(64),
    "simple_pose.mobile_pose": image(64),
    "alpha_pose.fast_pose": image(64, **BARE),
    "yolo.yolo3": image(64, "yolo3_mobilenet0.25_voc", **BARE),
    "center_net.center_net": Case("", (3, 64, 64), BARE, part=_before_decoding),
    # On a CPU, MXNet's modulated deformable convolution has no backward pass.
    "center_net.deconv_resnet": Case("center_net_resnet18_v1b_dcnv2_voc", (3, 64, 64), BARE, part=_backbone),
    "ssd.presets": Case("ssd_300_mobilenet0.25_voc", (3, 300, 300), BARE, part=_ssd_heads),
    "rcnn.faster_rcnn.predefined_models": rcnn("faster_rcnn_fpn_resnet50_v1b_coco"),
    "rcnn.mask_rcnn.predefined_models": rcnn("mask_rcnn_fpn_resnet18_v1b_coco", rcnn_max_dets=20),
    "rcnn.faster_rcnn.doublehead_rcnn": rcnn("custom_faster_rcnn_fpn", classes=["a", "b"]),
    "rcnn.mask_rcnn.mask_rcnn": rcnn("custom_mask_rcnn_fpn", classes=["a", "b"], rcnn_max_dets=20),
    "siamrpn.siam_net": Case(shape=(3, 127, 127), extra=((3, 287, 287),)),
    "monodepthv2.monodepth2": image(64, **BARE),
    "monodepthv2.monodepth2_posenet": Case(shape=(6, 64, 64), options=BARE),
    # The registered constructors of these four fail without downloaded weights, so their classes are called.
    "action_recognition.actionrec_vgg16": image(32, "ActionRecVGG16", nclass=101, **BARE),
    "action_recognition.actionrec_inceptionv1": image(224, "ActionRecInceptionV1", nclass=101, **BARE),
    "action_recognition.actionrec_inceptionv3": image(299, "ActionRecInceptionV3", nclass=101, **BARE),
    "action_recognition.actionrec_resnetv1b": image(64, "ActionRecResNetV1b", depth=18, nclass=400, **BARE),
    "action_recognition.c3d": Case(shape=(3, 16, 112, 112)),
    "action_recognition.p3d": Case(shape=(3, 16, 32, 32)),
    "action_recognition.r2plus1d": Case(shape=(3, 8, 32, 32)),
    "action_recognition.i3d_resnet": Case("i3d_resnet50_v1_kinetics400", (3, 8, 64, 64), BARE),
    "action_recognition.non_local": Case("i3d_nl5_resnet50_v1_kinetics400", (3, 8, 64, 64), BARE),
    "action_recognition.i3d_inceptionv1": Case(shape=(3, 8, 64, 64), options=BARE),
    "action_recognition.i3d_inceptionv3": Case(shape=(3, 8, 96, 96), options=BARE),
    "action_recognition.i3d_slow": Case(shape=(3, 4, 32, 32), options=BARE),
    "action_recognition.slowfast": Case(shape=(3, 36, 32, 32)),
}
CASES = {
    f"{package}/{name}": case
    for package, cases in (("gluoncv2", GLUONCV2), ("gluoncv", GLUONCV))
    for name, case in cases.items()
}


def first_models(package: str) -> dict[str, str]:
    """The first model, usually the smallest, of each family that ``package`` registers."""
    found: dict[str, str] = {}
    for model, constructor in importlib.import_module(REGISTRIES[package])._models.items():
        family = f"{package}/{constructor.__module__.split('.', 2)[2]}"
        if not family.startswith(QUANTIZED):
            found.setdefault(family, model)
    return found


def build(family: str) -> tuple[Any, Case]:
    """The family's network, not initialized, and its case with the defaults filled in."""
    package = family.partition("/")[0]
    case = CASES.get(family, Case())
    model = case.model or first_models(package)[family]
    registry = importlib.import_module(REGISTRIES[package])
    constructor = registry._models.get(model) or getattr(
        importlib.import_module(family.replace("/", ".model_zoo.")), model
    )
    net = constructor(**case.options)
    case.adjust(net)
    shape = case.shape or (3, *getattr(net, "in_size", (224, 224)))
    return net, replace(case, model=model, shape=shape)
