"""Quantised files predict a text as well as they do in llama.cpp."""

import pytest

import language_models
import language_rounding
from language_engines import Client

PASSAGES, LENGTH = 4, 512


@pytest.mark.parametrize("kind", language_models.TYPES)
def test_perplexity_is_within_a_hundredth_of_llama_cpp_s(wherry, tmp_path, kind):
    file, module, text = (
        language_models.smollm(kind),
        tmp_path / "model.so",
        language_models.text_tokens(),
    )
    passages = [text[at * LENGTH : (at + 1) * LENGTH] for at in range(PASSAGES)]
    wherry("compile", file, "--method", "score", "-o", module)
    found = {}
    for name, path in ("wherry", module), ("plain", file):
        with Client(name) as engine:
            engine.ask("load", path, 2, LENGTH)
            found[name] = engine.ask("perplexity", passages)
    module.unlink()
    print(kind, found)
    assert found["plain"] < 50, "the file does not hold a model of language"
    assert found["wherry"] == pytest.approx(found["plain"], rel=0.01)


def test_int4_predicts_better_than_llama_cpp_s_q4_0_and_is_no_larger(wherry, tmp_path):
    file, module = language_models.smollm("Q4_0"), tmp_path / "model.so"
    model = language_models.smollm_folder(), "--weights", "int4"
    wherry("compile", *model, "-o", module)
    assert module.stat().st_size <= file.stat().st_size
    wherry("compile", *model, "--method", "score", "-o", module)
    ours = language_rounding.perplexities("wherry", module)
    module.unlink()
    for own, theirs in zip(ours, language_rounding.perplexities("plain", file), strict=True):
        assert own < 0.97 * theirs
