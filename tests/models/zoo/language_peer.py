"""What transformers makes of language models: language_peer.py FOLDER TRAINED, in .venv-torch.

For each FOLDER/NAME/seeded it writes, beside that, the logits of FOLDER/tokens.npy, the model as
transformers saves it, and each ONNX Runtime GenAI export that has an empty folder genai-PRECISION.
For the TRAINED model it writes FOLDER/greedy.json."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai.models
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTIONS = ["What is the capital of France?", "Explain in two sentences why the sky is blue."]


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def export_for_genai(saved, folder):
    builder = Path(onnxruntime_genai.models.__file__).with_name("builder.py")
    sys.path.append(str(builder.parent))
    precision = folder.name.removeprefix("genai-")
    flags = ["-i", saved, "-o", folder, "-p", precision, "-e", "cpu", "-c", folder / "cache"]
    sys.argv = [str(word) for word in [builder, *flags]]
    runpy.run_path(str(builder), run_name="__main__")


def greedy(model, tokenizer, question):
    turn = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
    count = prompt["input_ids"].shape[1]
    whole = model.generate(**prompt, max_new_tokens=48, do_sample=False)[0].tolist()
    text = tokenizer.decode(whole[count:], skip_special_tokens=True)
    return {"question": question, "prompt": whole[:count], "tokens": whole[count:], "text": text}


def main(folder, trained):
    tokens = torch.tensor(np.load(folder / "tokens.npy"))[None].long()
    tokenizer = AutoTokenizer.from_pretrained(trained)
    for seeded in sorted(folder.glob("*/seeded")):
        model, saved = load(seeded), seeded.with_name("saved")
        np.save(seeded.with_name("logits.npy"), model(tokens).logits[0].detach().numpy())
        model.save_pretrained(saved, max_shard_size="100KB")
        for export in seeded.parent.glob("genai-*"):
            tokenizer.save_pretrained(saved)
            export_for_genai(saved, export)
    model = load(trained)
    answers = [greedy(model, tokenizer, question) for question in QUESTIONS]
    (folder / "greedy.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
