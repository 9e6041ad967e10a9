"""Profiles two calls of Hugging Face's generate into FOLDER/{shapes,plain,modules}.json."""

import sys
from pathlib import Path

import torch
from torch import profiler
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=500,
    hidden_size=64,
    intermediate_size=256,
    num_hidden_layers=5,
    num_attention_heads=4,
    eos_token_id=None,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).eval()


def generate(sequences, length, new, **options):
    prompt = torch.randint(1, 500, (sequences, length))
    model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=new, **options)


generate(1, 4, 2)
for name, options in {
    "shapes": {"record_shapes": True},
    "plain": {},
    "modules": {"with_stack": True},
}.items():
    with profiler.profile(**options) as session:
        generate(2, 48, 7, do_sample=False)
        generate(3, 20, 5, do_sample=True)
    session.export_chrome_trace(str(Path(sys.argv[1]) / f"{name}.json"))
