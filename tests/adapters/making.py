"""Adapters with random weights, made by peft."""

import peft
import torch
import transformers


def make_adapter(base, folder, *, seed=0, spread=0.1, stored=torch.float32, **config):
    """Save an adapter for the model in the folder `base`, and return the two as peft loads them."""

    def load():
        return transformers.AutoModelForCausalLM.from_pretrained(
            base, dtype=torch.float32, attn_implementation="eager"
        )

    model = peft.get_peft_model(load(), peft.LoraConfig(**{"target_modules": "all-linear"} | config))
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.data = (torch.randn(parameter.shape, generator=generator) * spread).to(stored)
    model.save_pretrained(folder)
    return peft.PeftModel.from_pretrained(load(), folder).eval().requires_grad_(False)


def logprobs(model, tokens):
    return model(torch.tensor([tokens]), use_cache=False).logits[0].double().log_softmax(1).numpy()
