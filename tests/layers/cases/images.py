"""Layers that prepare or augment images. At inference, nearly all augmentation does nothing."""

import tensorflow as tf

from tests.support.sweep import Fresh, case, pixels

_FIXED, _FREE = pixels((12, 10, 3)), pixels(("h", "w", 3))
_INTERPOLATIONS = ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5")
_AUGMENTATIONS = {
    **{kind: {} for kind in ("AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment", "RandomElasticTransform")},
    **{kind: {} for kind in ("RandomErasing", "RandomFlip", "RandomGaussianBlur", "RandomGrayscale", "RandomInvert")},
    **{f"Random{what}": {"factor": 0.4} for what in ("Brightness", "ColorDegeneration", "Contrast", "Hue")},
    **{f"Random{what}": {"factor": 0.4} for what in ("Perspective", "Rotation", "Saturation", "Sharpness")},
    "RandomColorJitter": {"brightness_factor": 0.2, "hue_factor": 0.2},
    "RandomPosterization": {"factor": 4},
    "RandomShear": {"x_factor": 0.2},
    "RandomTranslation": {"height_factor": 0.2, "width_factor": 0.2},
    "RandomZoom": {"height_factor": 0.2},
    "Solarization": {"addition_factor": 0.2, "threshold_factor": 0.4},
}

CASES = [
    *(case(kind, _FIXED, **config).gives("Identity") for kind, config in _AUGMENTATIONS.items()),
    case("RandomCrop", _FREE, height=6, width=5),
    case("RandomFlip", _FIXED).but("training", use=lambda layer, x: layer(x, training=True), refused=True),
    case("AutoContrast", _FREE),
    case("ContrastLimitedAdaptiveHistogramEqualization", pixels((16, 16, 3)), tile_grid_size=(2, 2)),
    case("ContrastLimitedAdaptiveHistogramEqualization", _FIXED, tile_grid_size=(4, 3), clip_limit=2.0),
    case("CenterCrop", _FIXED, height=7, width=4).gives("Slice"),
    case("CenterCrop", _FREE, height=12, width=8),
    case("CenterCrop", _FIXED, height=15, width=8),
    case("CenterCrop", pixels((3, 12, 10)), height=7, width=4, data_format="channels_first").gives("Slice"),
    case("Rescaling", _FREE, scale=1 / 127.5, offset=-1).gives("Mul Add"),
    case("Rescaling", pixels((4, 4, 3), "uint8"), scale=[0.1, 0.2, 0.3]).gives("Cast Mul"),
    *(
        case("Resizing", image, height=7, width=23, interpolation=interpolation, antialias=antialias)
        for interpolation in _INTERPOLATIONS
        for image in (_FIXED, _FREE)
        for antialias in (False, True)
        if not antialias or interpolation != "nearest"
    ),
    *(
        case("Resizing", image, height=6, width=9, **{option: True}, fill_value=7.0)
        for option in ("crop_to_aspect_ratio", "pad_to_aspect_ratio")
        for image in (_FIXED, _FREE)
    ),
    case("Resizing", pixels((3, "h", "w")), height=6, width=9, data_format="channels_first"),
    case("Resizing", pixels((12, 10, 3), "uint8"), height=6, width=9)
    .but("uint8", reference=tf.function)
    .gives("Cast Transpose Resize Transpose"),
    case("Resizing", pixels((1080, 1920, 1)), height=224, width=224),
    case("Pipeline", _FIXED, layers=[Fresh("RandomFlip"), Fresh("CenterCrop", 4, 4), Fresh("Rescaling", 0.5)]),
]
