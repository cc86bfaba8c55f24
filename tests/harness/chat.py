"""A seeded language model with a tokenizer and a template, and what it says by the references."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.language import Model
from harness.text import CHATML, Kind, kind, render

CONTEXT = 256


@dataclass
class Talker:
    model: Model
    text: Kind
    folder: Path

    @classmethod
    def seeded(cls, folder, tokenizer="smollm2", template=CHATML):
        text = kind(tokenizer, 400)
        # Like most models, it has more logits than its tokenizer has tokens.
        size = text.tokenizer.get_vocab_size() + 5
        model = Model.seeded("qwen3", vocab_size=size, max_position_embeddings=CONTEXT)
        return cls(model, text, text.write_folder(model.write_folder(folder), template))

    def prompt(self, *contents, system=None):
        """The tokens of a conversation in which the user speaks first."""
        messages = [{"role": "system", "content": system}] * bool(system)
        for turn, content in enumerate(contents):
            messages.append({"role": ["user", "assistant"][turn % 2], "content": content})
        return self.text.tokenizer.encode(render(CHATML, messages), add_special_tokens=False).ids

    def greedy(self, prompt, most):
        tokens, stop = [], self.text.tokenizer.token_to_id(self.text.eos)
        while len(tokens) < most:
            if (token := int(self.model.logits(np.array(prompt + tokens))[-1].argmax())) == stop:
                break
            tokens.append(token)
        return tokens

    def answer(self, *contents, most=8, system=None):
        """The keys of `wherry chat --json` that the interface fixes."""
        prompt = self.prompt(*contents, system=system)
        tokens = self.greedy(prompt, most)
        return {
            "text": self.text.tokenizer.decode(tokens),
            "tokens": tokens,
            "prompt_tokens": prompt,
        }
