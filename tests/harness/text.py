"""Small tokenizers of each kind that `tokenizers` trains, seeded text, and Jinja as a reference."""

import functools
import json
import random
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import gguf
import jinja2.ext
import jinja2.sandbox
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as splitters
from tokenizers.processors import TemplateProcessing

from harness.language import finish_gguf

MARK = "\u2581"
# Latin, marks, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Bengali, Tamil, Thai, Tibetan,
# Georgian, Hangul, Vietnamese, symbols and numbers, kana, Han, music, maths and emoji.
BLOCKS = """21-7E A0-17F 300-36F 370-3FF 400-45F 591-5F4 600-6FF 900-97F 980-9FF B80-BFF E00-E5B
F00-FBC 10A0-10FF 1100-11FF AC00-AC60 1E00-1FFF 2000-206F 2100-218F 2460-24FF 3040-30FF 4E00-4E80
F900-FA2F FF00-FF9F 1D15E-1D1C0 1D7CE-1D7FF 1F600-1F64F"""
SCRIPTS = [
    [c for c in map(chr, range(low, high + 1)) if unicodedata.category(c) != "Cn"]
    for low, high in ((int(end, 16) for end in block.split("-")) for block in BLOCKS.split())
]
WORDS = "the of and to in is that it was for hello world token chat model 2024 3.14159 1000000"
ODDITIES = [
    *[
        "'s",
        "'T",
        "'re",
        "'VE",
        "'m",
        "'Ll",
        "'d",
        "'ſ",
        "'",
        "''",
        "...",
        "?!",
        "(x)",
        "<|",
        "|>",
        "<",
        ">",
        "<0x41>",
        "\\",
        "\x00",
        "\x1c",
        "\x7f",
    ],
    *[" ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", " \n ", "\x0b", "\x85", "\xa0", "\u3000"],
    *[MARK, MARK * 2, "\ufffd", "\ufeff", "\U0010ffff", "e\u0301", "\u212b", "\U0001f468\u200d"],
]


def seeded_texts(count, seed=0, extras=()):
    """Each is a few words, runs of one script, and the things at which tokenizers differ."""
    dice = random.Random(seed)
    pools = [WORDS.split(), ODDITIES, ODDITIES, list(extras) or ODDITIES]

    def part():
        if dice.random() < 0.4:
            return "".join(dice.choices(dice.choice(SCRIPTS), k=dice.randint(1, 6)))
        return dice.choice(dice.choice(pools))

    def text():
        return "".join(part() + dice.choice(["", "", " "]) for _ in range(dice.randint(0, 10)))

    return [text() for _ in range(count)]


def word_pattern(digits):
    return Regex(
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


@functools.cache
def trained(byte_level, size):
    """Tokens and merges. They cross every boundary, so a wrong split into words shows."""
    learner, texts = Tokenizer(models.BPE()), seeded_texts(size // 2, seed=1)
    if byte_level:
        learner.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
        settings = {"initial_alphabet": splitters.ByteLevel.alphabet()}
    else:
        learner.normalizer = normalizers.Replace(" ", MARK)
        # The trainer's own choice among equally rare characters differs from run to run.
        common = Counter("".join(texts).replace(" ", MARK)).most_common(size // 4)
        settings = {"initial_alphabet": [c for c, _ in common], "limit_alphabet": len(common)}
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False, **settings)
    learner.train_from_iterator(texts, trainer)
    model = json.loads(learner.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [tuple(m) for m in model["merges"]]


def special(*texts, **options):
    return [AddedToken(text, special=True, normalized=False, **options) for text in texts]


def ordinary(*texts, **options):
    return [AddedToken(text, **{"normalized": False, **options}) for text in texts]


@dataclass
class Kind:
    tokenizer: Tokenizer
    #: What a GGUF file says of it. Without this, GGUF cannot describe it.
    gguf: dict | None
    bos: str | None = None
    eos: str = "<|im_end|>"

    def added(self):
        return [token.content for token in self.tokenizer.get_added_tokens_decoder().values()]

    def write_folder(self, folder, template=None, **generation):
        folder.mkdir(exist_ok=True)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        config = {"bos_token": self.bos, "eos_token": self.eos, "chat_template": template}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        generation.setdefault("eos_token_id", self.tokenizer.token_to_id(self.eos))
        (folder / "generation_config.json").write_text(json.dumps(generation))
        return folder

    def add_to(self, out, template=None):
        """As llama.cpp's converter does."""
        tokenizer, types = self.tokenizer, gguf.TokenType
        tokens = [tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())]
        kinds = [
            types.BYTE if t.startswith("<0x") and len(t) == 6 else types.NORMAL for t in tokens
        ]
        for id, token in tokenizer.get_added_tokens_decoder().items():
            kinds[id] = types.CONTROL if token.special else types.USER_DEFINED
        out.kv_data[0].pop("tokenizer.ggml.model", None)
        out.add_token_list(tokens)
        out.add_token_types(kinds)
        if "pre" in self.gguf:
            out.add_tokenizer_model("gpt2")
            out.add_tokenizer_pre(self.gguf["pre"])
            merges = json.loads(tokenizer.to_str())["model"]["merges"]
            out.add_token_merges([" ".join(merge) for merge in merges])
        else:
            out.add_tokenizer_model("llama")
            out.add_token_scores([-float(id) for id in range(len(tokens))])
            out.add_add_space_prefix(self.gguf["prefix"])
        out.add_add_bos_token(bool(self.bos))
        if self.bos:
            out.add_bos_token_id(tokenizer.token_to_id(self.bos))
        out.add_eos_token_id(tokenizer.token_to_id(self.eos))
        if template:
            out.add_chat_template(template)

    def write_gguf(self, path, template=None, edit=lambda out: None):
        """With no model in it."""
        out = gguf.GGUFWriter(path, self.gguf.get("architecture", "llama"))
        self.add_to(out, template)
        edit(out)
        return finish_gguf(out, path)


def starting_with(tokenizer, bos):
    ids = [(bos, tokenizer.token_to_id(bos))]
    tokenizer.post_processor = TemplateProcessing(single=f"{bos} $A", special_tokens=ids)


def byte_level(size, pre, steps, added=(), bos=None, normalizer=None, **model):
    tokens, merges = trained(True, size)
    if model.get("ignore_merges"):
        merges = [merge for rank, merge in enumerate(merges) if rank % 7]
    tokenizer = Tokenizer(models.BPE({t: id for id, t in enumerate(tokens)}, merges, **model))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitters.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([*special("<|endoftext|>", "<|im_start|>", "<|im_end|>"), *added])
    if bos:
        starting_with(tokenizer, bos)
    return Kind(tokenizer, pre and {"pre": pre}, bos)


def sentence_piece(size, described, normalizer=None, splitter=None, added=(), strips=True):
    """Every way to make a token is a merge, and an earlier token has the higher score."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    learned = {t: None for t in trained(False, size)[0] if t not in tokens}
    halves = [[(t[:at], t[at:]) for at in range(len(t) - 1, 0, -1)] for t in learned]
    merges = [(a, b) for ways in halves for a, b in ways if a in learned and b in learned]
    ids = {token: id for id, token in enumerate([*tokens, *learned])}
    model = models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    ending = special("</s>", rstrip=bool(described and "architecture" in described))
    tokenizer.add_tokens([*special("<unk>", "<s>"), *ending, *added])
    starting_with(tokenizer, "<s>")
    return Kind(tokenizer, described, "<s>", "</s>")


def as_bytes(splits=True, prefix=False):
    return splitters.ByteLevel(add_prefix_space=prefix, use_regex=splits)


def marked():
    return normalizers.Sequence([normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)])


def split_by(digits):
    return [splitters.Split(word_pattern(digits), "isolated"), as_bytes(splits=False)]


ODD_TOKENS = [
    *ordinary("<left>", lstrip=True),
    *ordinary("<both>", lstrip=True, rstrip=True),
    *ordinary("<lef", "<left><both>x"),
    *ordinary("a normal one", "o\u0308ffnen", normalized=True),
]
KINDS = {
    "gpt2": lambda size: byte_level(size, "gpt-2", [as_bytes()]),
    "smollm2": lambda size: byte_level(size, "smollm", [splitters.Digits(True), as_bytes()]),
    "llama3": lambda size: byte_level(
        size, "llama-bpe", split_by("{1,3}"), bos="<|endoftext|>", ignore_merges=True
    ),
    "qwen": lambda size: byte_level(
        size, "qwen2", split_by(""), ordinary("<think>", "</think>"), normalizer=normalizers.NFC()
    ),
    "llama2": lambda size: sentence_piece(size, {"prefix": True}, marked()),
    "phi3": lambda size: sentence_piece(
        size,
        {"prefix": True, "architecture": "phi3"},
        marked(),
        added=special("<|endoftext|>") + special("<|user|>", "<|end|>", rstrip=True),
    ),
    "gemma3": lambda size: sentence_piece(
        size,
        {"prefix": False},
        normalizers.Replace(" ", MARK),
        splitters.Split(" ", "merged_with_previous"),
        special("<start_of_turn>", "<end_of_turn>") + ordinary("\n\n\n", "\n\n\n\n", "<table>"),
        strips=False,
    ),
    "metaspace_first": lambda size: sentence_piece(
        size, None, splitter=splitters.Metaspace(prepend_scheme="first", split=False)
    ),
    "metaspace_words": lambda size: sentence_piece(
        size, None, splitter=splitters.Metaspace(), added=ODD_TOKENS
    ),
    "odd_marked": lambda size: sentence_piece(size, None, marked(), added=ODD_TOKENS),
    "odd_bytes": lambda size: byte_level(
        size, None, [as_bytes(prefix=True)], ODD_TOKENS, normalizer=normalizers.NFC()
    ),
}


def kind(name, size=2000):
    return KINDS[name](size)


class Generation(jinja2.ext.Extension):
    tags = frozenset(["generation"])

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("unchanged"), [], [], body)

    def unchanged(self, caller):
        return caller()


def render(template, messages, **variables):
    """In the environment that transformers gives a chat template."""

    def raise_exception(message):
        raise jinja2.TemplateError(message)

    def tojson(value, ensure_ascii=False, indent=None):
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals.update(
        raise_exception=raise_exception, strftime_now=datetime.now().strftime
    )
    given = {"add_generation_prompt": True, "tools": None, "documents": None, **variables}
    return environment.from_string(template).render(messages=messages, **given)


CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
