"""The torchvision models under test: the smallest of each family, on small pictures."""

from typing import NamedTuple


class Vision(NamedTuple):
    kind: str = "classifier"
    size: tuple[int, int] = (67, 93)
    options: dict = {}  # noqa: RUF012


FULL_SIZE = Vision(size=(224, 224))
FEW_CLASSES = {"weights_backbone": None, "num_classes": 4}
PLAIN_INCEPTION = {"aux_logits": False, "init_weights": False}

VISION = {
    "alexnet": FULL_SIZE,
    "convnext_tiny": Vision(),
    "densenet121": Vision(),
    "efficientnet_b0": Vision(),
    "efficientnet_v2_s": Vision(),
    "googlenet": Vision(options=PLAIN_INCEPTION),
    "inception_v3": Vision(size=(107, 139), options=PLAIN_INCEPTION),
    "maxvit_t": FULL_SIZE,
    "mnasnet0_5": Vision(),
    "mobilenet_v2": Vision(),
    "mobilenet_v3_small": Vision(),
    "regnet_y_400mf": Vision(),
    "resnet18": Vision(),
    "resnext50_32x4d": Vision(),
    "shufflenet_v2_x0_5": Vision(),
    "squeezenet1_1": Vision(),
    "swin_t": Vision(),
    "swin_v2_t": Vision(),
    "vgg11": FULL_SIZE,
    "vit_b_32": Vision(size=(96, 96), options={"image_size": 96}),
    "wide_resnet50_2": Vision(),
    "ssdlite320_mobilenet_v3_large": Vision(
        "detector", (240, 300), {**FEW_CLASSES, "detections_per_img": 20}
    ),
    "fasterrcnn_mobilenet_v3_large_320_fpn": Vision(
        "detector", (240, 300), {**FEW_CLASSES, "box_detections_per_img": 20}
    ),
    "lraspp_mobilenet_v3_large": Vision("segmenter", options=FEW_CLASSES),
}
