"""Synthetic text images for calibrating quantisation, so that no patient's page is used for it."""

import random
import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def synthetic_text_image(seed: int, height: int, width: int, line_height: int) -> np.ndarray:
    """Lines of random words. The seed also picks their weight, sharpness, contrast and noise."""
    rng = random.Random(seed)
    zoom = max(1, 48 // line_height)
    image = Image.new("L", (width * zoom, height * zoom), 255)
    draw = ImageDraw.Draw(image)
    for top in range(0, image.height, line_height * zoom):
        left = 0.0
        while left < image.width:
            size = line_height * zoom * rng.uniform(0.55, 0.9)
            letters = rng.choice([string.ascii_lowercase] * 3 + [string.ascii_uppercase, string.printable[:94]])
            word = "".join(rng.choices(rng.choice([letters] * 5 + [string.digits]), k=rng.randint(1, 8)))
            font = ImageFont.load_default(size)
            draw.text((left, top + line_height * zoom / 2), word, 0, font, "lm", stroke_width=rng.choice([0, 0, 1]))
            left += font.getlength(word) + size * rng.choice([0.3, 0.3, 0.5, 2])
        if rng.random() < 0.3:
            bottom = top + line_height * zoom * 0.9
            draw.line((0, bottom, image.width / 2, bottom), 0, 2)
    pixels = cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), (0.3, 1.0, 1.6)[seed % 3])
    pixels = pixels + np.random.default_rng(seed).normal(0, (0, 35, 0, 8)[seed % 4], pixels.shape)
    if seed % 4 == 1:
        pixels = (pixels > 150) * np.float32(255)
    if seed % 4 == 3:
        pixels = pixels * 0.6 + 70
    if seed % 8 == 6:
        pixels = 255 - pixels
    return cv2.resize(pixels.clip(0, 255).astype(np.uint8), (width, height), interpolation=cv2.INTER_AREA)
