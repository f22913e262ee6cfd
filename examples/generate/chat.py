"""Chats through generate.c, which may run on another machine.

usage: chat.py TOKENIZER_FOLDER COMMAND...

    python chat.py smollm ssh board ./generate smollm.rvg
"""

import subprocess
import sys

import numpy as np
from transformers import AutoTokenizer, TextStreamer


def main(folder: str, *command: str) -> None:
    tokenizer, chat = AutoTokenizer.from_pretrained(folder), []
    for line in sys.stdin:
        chat.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        words = [*command, "-e", str(tokenizer.eos_token_id), *map(str, prompt)]
        answer, screen = [], TextStreamer(tokenizer)
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as generate:
            for token in map(int, generate.stdout or ()):
                answer.append(token)
                screen.put(np.array([token]))
        screen.end()
        if generate.returncode:
            sys.exit(generate.returncode)
        chat.append({"role": "assistant", "content": tokenizer.decode(answer)})


if __name__ == "__main__":
    main(*sys.argv[1:])
