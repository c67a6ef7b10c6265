"""The sweep's cases, a file to a family of layers."""

from tests.layers.cases import core, images, precision, preprocessing, sequences, spatial

CASES = [each for family in (core, spatial, sequences, images, preprocessing, precision) for each in family.CASES]
