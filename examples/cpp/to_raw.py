#!/usr/bin/env python3
"""Write a picture as the raw float32 values that `classify` reads: grey, from 0 to 1."""

import argparse

import numpy as np
from PIL import Image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture")
parser.add_argument("output")
args = parser.parse_args()
(np.asarray(Image.open(args.picture).convert("L"), np.float32) / 255).tofile(args.output)
