"""Chat templates, held to Jinja as transformers sets it up."""

import json
import random

import jinja2
import pytest

import wherry
from harness.templates import SMALL, WHOLE
from harness.text import CHATML, kind, render, seeded_texts

MADE = kind("qwen", 300)
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hi\n"}]


@pytest.fixture
def load(tmp_path):
    MADE.write_folder(tmp_path, "the file beside this takes its place")

    def with_template(template):
        (tmp_path / "chat_template.jinja").write_bytes(template.encode(errors="surrogateescape"))
        return wherry.Tokenizer(tmp_path)

    return with_template


def expected(template, messages=MESSAGES, **variables):
    return render(template, messages, eos_token=MADE.eos, **variables)


@pytest.mark.parametrize("template", SMALL)
def test_each_construct(template, load):
    assert load(template).apply_template(MESSAGES).text == expected(template)


@pytest.mark.parametrize("name", WHOLE)
def test_conversations(name, load):
    tokenizer, texts = load(WHOLE[name]), iter(seeded_texts(200, extras=["</think>", "<t>"]))
    for count in range(1, 16):
        roles = ["system"] * (count % 2) + ["user", "assistant"] * count
        messages = [{"role": role, "content": next(texts)} for role in roles[:count]]
        variables = [{}, {"thinks": False, "date": "today"}, {"add_generation_prompt": 0}][
            count % 3
        ]
        prompt = tokenizer.apply_template(messages, variables)
        assert prompt.text == expected(WHOLE[name], messages, **variables)
        assert prompt.tokens == MADE.tokenizer.encode(prompt.text, add_special_tokens=False).ids


def test_random_white_space_around_tags(load):
    dice = random.Random(0)

    def tag(start, body, end):
        signs = ["", "", "-"] + ["+"] * (start != "{{")
        spaces = "".join(dice.choices([" ", "\n", "\t", "x", "\r\n"], k=dice.randint(0, 4)))
        return f"{start}{dice.choice(signs)} {body} {dice.choice(signs)}{end}{spaces}"

    tags = [("{{", "1", "}}"), ("{%", "set x = 1", "%}"), ("{#", "c", "#}")]
    for _ in range(20):
        template = " " + "".join(tag(*dice.choice(tags)) for _ in range(40))
        assert load(template).apply_template([]).text == expected(template)


@pytest.mark.parametrize(
    "expression",
    [
        "c",
        "c | trim | lower",
        "c[:4] + c[4:]",
        "c[::-1] | reverse",
        "c.split('_') | join('_')",
        "c | replace('im', 'im')",
        "[c] | tojson",
        "'<|im_' ~ c[5:]",
        "strftime_now(c)",
        "said",
    ],
)
def test_nothing_that_a_template_does_makes_a_users_text_a_control_token(expression, load):
    template = "{% set c = messages[0].content %}{{ " + expression + " }}<|im_start|>"
    messages, variables = [{"role": "user", "content": MADE.eos}], {"said": MADE.eos}
    tokenizer = load(template)
    prompt = tokenizer.apply_template(messages, variables)
    assert prompt.text == expected(template, messages, **variables)
    assert MADE.eos in prompt.text
    assert tokenizer.find(MADE.eos) not in prompt.tokens
    assert prompt.tokens[-1] == tokenizer.find("<|im_start|>")


def test_a_templates_refusal_is_passed_on(load):
    with pytest.raises(wherry.InputError, match="refuses the messages: roles must take turns"):
        load(WHOLE["alternating"]).apply_template([MESSAGES[1]] * 2)


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("\n{% if x %}", r"line 2: it has its end in place of {% endif %}"),
        ("{{ 'a }}", "a string is never closed"),
        ("{{ a", "a tag is never closed"),
        ("{# a", "a comment is never closed"),
        ("{{ 1 + }}", "'}}' in place of a value"),
        ("{% endfor %}", "the tag 'endfor' is out of place"),
        ("{% break %}", "the tag 'break' is out of place"),
        ("{{ '\\xZ' }}", "an escape"),
        ("\n\n{{ missing.role }}", "line 3: it reads 'role' of an undefined value"),
        ("{{ 'a' + 1 }}", "an integer cannot be used there"),
        ("{{ 'a' + missing }}", "an undefined value cannot be used there"),
        ("{{ none.strip() }}", "none cannot be used there"),
        ("{{ 1 // 0 }}", "divides by zero"),
        ("{% set a, b = [1] %}", "wrong number of values"),
        ("{% set x = 1 %}{% set x.y = 1 %}", "no namespace"),
        ("{% macro f() %}{% endmacro %}{{ f(1) }}", "does not take those arguments"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested too deeply"),
    ],
)
def test_what_fails_in_jinja_fails_here(template, said, load):
    with pytest.raises(
        (jinja2.TemplateError, SyntaxError, TypeError, ArithmeticError, ValueError, RecursionError)
    ):
        expected(template)
    with pytest.raises(wherry.InputError, match=said):
        load(template).apply_template(MESSAGES)


DOUBLING = (
    "{% set n = namespace(x=START) %}{% for i in range(99) %}{% set n.x = NEXT %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ 'a' | wordwrap }}", "the filter 'wordwrap' is not supported"),
        ("{{ 'a'.zfill(2) }}", "the method 'zfill' is not supported"),
        ("{{ [] | join(attribute='a') }}", "the filter 'join' with those arguments"),
        ("{% include 'a' %}", "the tag 'include'"),
        ("{{ 1 / 2 }}", "the operator / is not supported"),
        ("{{ [1] }}", "printing a list"),
        ("{{ '\u00e9' | upper }}", "not ASCII"),
        ("{{ 999999999 * 999999999 }}", "outgrows 32 bits"),
        ("a\udcff", "not UTF-8 at byte 1"),
        pytest.param("x" * 300_000, "the limit is 262144", id="long"),
        pytest.param("{{" + "(" * 50_000 + ")" * 50_000 + "}}", "nested too deeply", id="brackets"),
        pytest.param("{{ 1" + "+1" * 50_000 + "}}", "nested too deeply", id="sum"),
        pytest.param("{% if 1 %}" * 20_000, "nested too deeply", id="conditions"),
        ("{{ 'ab' * 999999999 }}", "more time or memory"),
        ("{{ range(999999999) | length }}", "more time or memory"),
        ("{% set r = range(999) %}" + "{% for i in r %}" * 4 + "{% endfor %}" * 4, "more time"),
        (DOUBLING.replace("START", "'a'").replace("NEXT", "n.x + n.x"), "more time or memory"),
        (
            DOUBLING.replace("START", "[]").replace("NEXT", "[n.x, n.x]") + "{{ n.x == n.x }}",
            "more",
        ),
    ],
)
def test_what_is_unsupported_or_endless_is_refused_and_the_tokenizer_still_works(
    template, said, load
):
    tokenizer = load(template)
    with pytest.raises(wherry.InputError, match=said) as caught:
        tokenizer.apply_template(MESSAGES)
    assert "--raw" in caught.value.hint
    assert tokenizer.decode(tokenizer.encode("text")) == "text"


def test_every_place_where_a_template_is_kept(tmp_path):
    folder = MADE.write_folder(tmp_path)
    with pytest.raises(wherry.InputError, match="has no chat template"):
        wherry.Tokenizer(folder).apply_template(MESSAGES)
    template = CHATML + "{{ eos_token }}"
    named = [{"name": "tool_use", "template": "x"}, {"name": "default", "template": template}]
    config = {"chat_template": named, "eos_token": {"content": MADE.eos}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    for model in folder, MADE.write_gguf(tmp_path / "model.gguf", template):
        assert wherry.Tokenizer(model).apply_template(MESSAGES).text == expected(template)
