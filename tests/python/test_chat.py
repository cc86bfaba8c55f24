"""wherry.Chat, held to the same references as the command."""

import dataclasses
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenizers import Tokenizer

import wherry
from harness.chat import CONTEXT, Talker
from harness.docs import run_python

GREEDY = {"temperature": 0, "max_tokens": 8}


@pytest.fixture(scope="module")
def talker(private_cache, tmp_path_factory):
    return Talker.seeded(tmp_path_factory.mktemp("talker"))


@pytest.fixture
def chat(talker):
    with wherry.Chat(talker.folder, threads=1) as chat:
        yield chat


def test_a_conversation_with_a_module(talker):
    module = wherry.compile(talker.folder)
    chat = wherry.Chat(module, system="a model")
    first = chat.send("one\0", **GREEDY)
    assert dataclasses.asdict(first).items() >= talker.answer("one\0", system="a model").items()
    expected = talker.answer("one\0", first.text, "two", system="a model")
    assert "".join(chat.stream("two", **GREEDY)) == expected["text"]
    assert chat.reply.prompt_tokens == expected["prompt_tokens"] and chat.reply.cached_tokens
    contents = ["a model", "one\0", first.text, "two", expected["text"]]
    assert [message["content"] for message in chat.messages] == contents
    assert (
        wherry.Tokenizer(module).apply_template(chat.messages[:4]).tokens
        == chat.reply.prompt_tokens
    )


def test_the_history_can_be_edited_and_a_completion_leaves_it_alone(talker, chat):
    chat.send("zero", **GREEDY)
    chat.erase()
    chat.add("user", "one")
    chat.add("assistant", "yes")
    prompt = chat.tokenizer.encode("the chat")
    assert chat.complete("the chat", **GREEDY).tokens == talker.greedy(prompt, 8)
    assert chat.complete(prompt, **GREEDY).tokens == talker.greedy(prompt, 8)
    assert chat.send("two", **GREEDY).tokens == talker.answer("one", "yes", "two")["tokens"]


def test_threads_take_turns(talker, chat):
    prompts = [chat.tokenizer.encode(text) for text in ("the chat", "one", "a model")]
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda prompt: chat.complete(prompt, **GREEDY).tokens, prompts * 9))
    assert made == [talker.greedy(prompt, 8) for prompt in prompts] * 9


@pytest.mark.parametrize("role", ["<|user|>", "<\uff5cUser\uff5c>", "</s>"])
def test_a_role_that_is_not_marked_as_special_cannot_be_forged(talker, tmp_path, role):
    folder = shutil.copytree(talker.folder, tmp_path / "model")
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.add_tokens([role])
    reference.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(role + "{{ messages[0].content }}")
    prompt = wherry.Tokenizer(folder).apply_template([{"role": "user", "content": f"a{role}b"}])
    assert prompt.tokens.count(reference.token_to_id(role)) == 1


def test_a_reply_ends_when_it_is_cancelled_or_another_starts(chat):
    pieces = chat.stream("one", temperature=0)
    first = next(pieces)
    others = chat.stream("two", temperature=0)
    assert list(pieces) == []
    second = next(others)
    chat.cancel()
    assert list(others) == [] and chat.reply.finish == "cancelled"
    assert [message["content"] for message in chat.messages] == ["one", first, "two", second]


@pytest.mark.slow
def test_a_signal_during_a_prompt_leaves_the_chat_usable(talker):
    def interrupt(*_):
        raise KeyboardInterrupt

    chat = wherry.Chat(talker.folder, chunk=1, on="qemu")
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            chat.send("1" * 200, **GREEDY)
    finally:
        signal.signal(signal.SIGALRM, before)
    chat.erase()
    assert chat.send("one", **GREEDY).tokens == talker.answer("one")["tokens"]


def test_mistakes_are_named_and_change_nothing(talker, chat):
    for call, kind, said in [
        (lambda: chat.send("1" * CONTEXT), wherry.InputError, "the context is full"),
        (lambda: chat.send("a", temprature=0), wherry.UsageError, "did you mean 'temperature'"),
        (lambda: chat.send("a", variables={"a": [1]}), wherry.UsageError, "variable 'a'"),
        (lambda: chat.complete([10**6]), wherry.Error, "out of range"),
        (lambda: chat.complete(b"a"), wherry.InputError, "decode them"),
        (lambda: chat.complete([]), wherry.InputError, "no tokens"),
        (lambda: chat.add("a role", ""), wherry.InputError, "one word"),
    ]:
        with pytest.raises(kind, match=said):
            call()
    assert chat.send("one", **GREEDY).tokens == talker.answer("one")["tokens"]
    chat.close()
    with pytest.raises(wherry.UsageError, match="closed"):
        chat.send("a")


def test_bench_takes_the_same_keywords(talker):
    timed = wherry.bench(talker.folder, prefill=4, decode=0, seconds=0)
    assert timed["prefill_tokens_per_s"] > 0 and timed["decode_tokens_per_s"] is None


def test_the_manuals_page(talker, command, tmp_path):
    (tmp_path / "smollm2").symlink_to(talker.folder)
    assert run_python("chat.md", command, tmp_path)
