"""clients.py ROOT_URL KEY FAULT...: prints what the official clients get, one line for each call."""

import sys

import anthropic
import openai

root, key, *faults = sys.argv[1:]
gpt = openai.OpenAI(base_url=root + "/v1", api_key=key, max_retries=0)
claude = anthropic.Anthropic(base_url=root, api_key=key, max_retries=0)


def ask(text):
    return {"model": "scripted", "messages": [{"role": "user", "content": text}]}


def show(name, call):
    try:
        answer = call()
    except (openai.OpenAIError, anthropic.AnthropicError) as error:
        answer = f"{type(error).__name__} {getattr(error, 'status_code', '')}"
    print(name, repr(answer))


show("chat", lambda: gpt.chat.completions.create(**ask("hi")))
show("chat stream", lambda: [c.choices[0].delta.content for c in gpt.chat.completions.create(**ask("hi"), stream=True)])
show("chat usage", lambda: list(gpt.chat.completions.create(**ask("hi"), stream=True, stream_options={"include_usage": True})))
show("completions", lambda: gpt.completions.create(model="scripted", prompt="hi"))
show("embeddings", lambda: gpt.embeddings.create(model="scripted", input="hi"))
show("responses", lambda: gpt.responses.create(model="scripted", input="hi"))
show("models", lambda: (gpt.models.list().object, [model.id for model in gpt.models.list()]))
show("messages", lambda: claude.messages.create(**ask("hi"), max_tokens=9))
show("messages stream", lambda: list(claude.messages.create(**ask("hi"), max_tokens=9, stream=True)))
show("count tokens", lambda: claude.messages.count_tokens(**ask("hi")))
for fault in faults:
    request = ask("PLAY-" + fault)
    show("openai " + fault, lambda request=request: gpt.chat.completions.create(**request))
    show("anthropic " + fault, lambda request=request: claude.messages.create(**request, max_tokens=9))
