"""What `transformers` hears. It runs in .venv-torch.

    transcribe.py FOLDER SOUNDS.npz

It prints, as JSON, the text and the tokens of each array of at most 30 s at 16 kHz, by its name.
"""

import json
import sys

import numpy as np
from transformers import WhisperForConditionalGeneration, WhisperProcessor

model = WhisperForConditionalGeneration.from_pretrained(sys.argv[1])
processor = WhisperProcessor.from_pretrained(sys.argv[1])
heard = {}
for name, sound in np.load(sys.argv[2]).items():
    features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(features)[0].tolist()
    heard[name] = {"text": processor.decode(tokens).strip(), "tokens": tokens}
print(json.dumps(heard))
