"""Token ids and text, held to `tokenizers`."""

import json
import os
import unicodedata

import pytest
from tokenizers import Tokenizer

import wherry
from harness.text import CHATML, KINDS, kind, seeded_texts

COUNT = int(os.environ.get("WHERRY_TEXTS", 10_000))
FAMILIES = "smollm2", "llama3", "qwen", "llama2", "phi3", "gemma3"
ALIKE = "CJK UNIFIED", "HANGUL SYLLABLE"


def assert_same_ids(tokenizers, reference, texts, **options):
    expected = reference.encode_batch_fast(texts, add_special_tokens=options.get("framed", False))
    for text, encoding in zip(texts, expected, strict=True):
        for tokenizer in tokenizers:
            assert tokenizer.encode(text, **options) == encoding.ids, repr(text)
    return [encoding.ids for encoding in expected]


def assert_same_text(tokenizer, reference, sequences):
    for special in False, True:
        expected = reference.decode_batch(sequences, skip_special_tokens=not special)
        assert [tokenizer.decode(ids, special=special) for ids in sequences] == expected


@pytest.mark.parametrize(
    "name", [pytest.param(k, marks=[] if k in FAMILIES else pytest.mark.slow) for k in KINDS]
)
def test_ids_equal_the_references_from_a_folder_and_from_gguf(name, tmp_path):
    made = kind(name)
    tokenizers = [wherry.Tokenizer(made.write_folder(tmp_path))]
    if made.gguf:
        tokenizers.append(wherry.Tokenizer(made.write_gguf(tmp_path / "model.gguf")))
    texts = seeded_texts(COUNT, extras=made.added())
    sequences = assert_same_ids(tokenizers, made.tokenizer, texts, special=True, framed=True)

    for tokenizer in tokenizers:
        assert len(tokenizer) == made.tokenizer.get_vocab_size()
        assert tokenizer.find(made.eos) == made.tokenizer.token_to_id(made.eos)
        assert tokenizer.find("no such token") is None
        # The reference decodes a normalised token as it is once normalised.
        if not name.startswith("odd"):
            assert_same_text(tokenizer, made.tokenizer, sequences[:500])
    made.tokenizer.encode_special_tokens = True
    assert_same_ids(tokenizers, made.tokenizer, texts[:1000])


def test_random_tokens_decode_as_the_reference_does(tmp_path):
    made = kind("gpt2")
    sequences = [[(at * step) % 2003 for at in range(1, 20)] for step in range(1, 500)]
    assert_same_text(wherry.Tokenizer(made.write_folder(tmp_path)), made.tokenizer, sequences)


@pytest.mark.slow
def test_every_character_is_classed_and_composed_as_the_reference_does(tmp_path):
    made = kind("qwen")
    known = [c for c in map(chr, range(0x110000)) if unicodedata.category(c)[0] != "C"]
    # Han and Hangul are most of them, and are all alike.
    known = [c for c in known if ord(c) % 16 == 0 or not unicodedata.name(c, "").startswith(ALIKE)]
    texts = [f"a{c}1{c}!{c} {c}\u0301{unicodedata.normalize('NFD', c)}\u0323" for c in known]
    assert_same_ids([wherry.Tokenizer(made.write_folder(tmp_path))], made.tokenizer, texts)


@pytest.mark.parametrize("name", ["qwen", "llama2"])
def test_long_runs_of_one_thing(name, tmp_path):
    made = kind(name)
    texts = [piece * 20_000 for piece in (" ", "a", "\n ", "<|im_", "\u0301\u0323")]
    assert_same_ids([wherry.Tokenizer(made.write_folder(tmp_path))], made.tokenizer, texts)


def test_no_merge_makes_a_control_token(tmp_path):
    made = kind("llama2")
    folder = made.write_folder(tmp_path, CHATML)
    described = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = described["model"]["vocab"]
    for piece in "<", "s", ">", "<s":
        vocabulary.setdefault(piece, len(vocabulary))
    described["model"]["merges"][:0] = [["<", "s"], ["<s", ">"]]
    (folder / "tokenizer.json").write_text(json.dumps(described))
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.encode_special_tokens = True
    assert 1 in reference.encode("<s>", add_special_tokens=False).ids
    tokenizer = wherry.Tokenizer(folder)
    assert 1 not in tokenizer.encode("<s>")
    assert tokenizer.decode(tokenizer.encode("<s>")) == "<s>"


def test_text_must_be_unicode(tmp_path):
    tokenizer = wherry.Tokenizer(kind("gpt2").write_folder(tmp_path))
    with pytest.raises(wherry.InputError, match="not UTF-8 at byte 2"):
        tokenizer.encode("ab\ud800")
    with pytest.raises(wherry.InputError, match="bytes is not text"):
        tokenizer.encode(b"ab")


def set_at(described, path, value):
    *parents, last = path.split(".")
    for key in parents:
        described = described[int(key) if key.isdigit() else key]
    described[int(last) if last.isdigit() else last] = value


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("model.type", "Unigram", "model 'Unigram' is not supported"),
        ("model.dropout", 0.1, "dropout '0.1' is not supported"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix '</w>'"),
        ("normalizer", {"type": "NFKC"}, "normalizer 'NFKC'"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre-tokenizer 'Whitespace'"),
        ("pre_tokenizer.pretokenizers.0.pattern.Regex", "a+", r"pre-tokenizer 'Split'.*a\+"),
        ("pre_tokenizer.pretokenizers.0.behavior", "Removed", "pre-tokenizer 'Split'"),
        ("post_processor", {"type": "BertProcessing"}, "post-processor 'BertProcessing'"),
        ("decoder", {"type": "WordPiece"}, "decoder 'WordPiece'"),
        ("added_tokens.0.single_word", True, "single_word token"),
        ("added_tokens.0.id", 2**40, "has the id 1099511627776"),
        ("added_tokens.0.content", "x" * 2000, "a token of over 1024 bytes"),
        ("added_tokens.0.content", None, "tokenizer.json is damaged"),
        ("model.vocab.a", 0, "gives two tokens the id 0"),
        ("model.vocab.a", -1, "has the id -1"),
        ("model.vocab", [], "tokenizer.json is damaged"),
        ("model.merges.3", ["a", "lost"], "merges 'a' and 'lost', but has no token 'lost'"),
        ("model.merges.3", "a", "tokenizer.json is damaged"),
    ],
)
def test_what_is_unknown_or_damaged_is_refused_by_name(path, value, said, tmp_path):
    file = kind("qwen", 300).write_folder(tmp_path) / "tokenizer.json"
    described = json.loads(file.read_text())
    set_at(described, path, value)
    file.write_text(json.dumps(described))
    with pytest.raises(wherry.CompileError, match=said) as caught:
        wherry.Tokenizer(tmp_path)
    assert str(tmp_path) in caught.value.message and caught.value.hint


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    made = kind("llama2", 300)
    for model, file in [
        (made.write_folder(tmp_path), tmp_path / "tokenizer.json"),
        (made.write_gguf(tmp_path / "model.gguf"), tmp_path / "model.gguf"),
    ]:
        whole = file.read_bytes()
        for length in range(4, len(whole) - 64, len(whole) // 50):
            file.write_bytes(whole[:length])
            with pytest.raises(wherry.CompileError, match="cannot use"):
                wherry.Tokenizer(model)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("model", "bert", "tokenizer 'bert' is not supported"),
        ("pre", "tekken", "pre-tokenizer 'tekken' is not supported"),
        ("token_type", [1, 1], "303 tokens and 2 types"),
        ("merges", ["a lost"], "has no token 'lost'"),
        ("eos_token_id", 303, "eos_token_id' is wrong"),
    ],
)
def test_a_gguf_files_tokenizer_is_checked(key, value, said, tmp_path):
    def edit(out):
        add = {str: out.add_string, list: out.add_array, int: out.add_uint32}[type(value)]
        add(f"tokenizer.ggml.{key}", value)

    with pytest.raises(wherry.CompileError, match=said):
        wherry.Tokenizer(kind("gpt2", 300).write_gguf(tmp_path / "model.gguf", edit=edit))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"])
def test_a_published_tokenizer(name):
    from huggingface_hub import hf_hub_download

    try:
        file = hf_hub_download(name, "tokenizer.json")
    except OSError as problem:
        pytest.skip(f"needs to download {name}: {problem}")
    reference = Tokenizer.from_file(file)
    tokenizer = wherry.Tokenizer(os.path.dirname(file))
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    texts = seeded_texts(COUNT, extras=added)
    sequences = assert_same_ids([tokenizer], reference, texts, special=True, framed=True)
    assert_same_text(tokenizer, reference, sequences)
