"""usage: make_gguf.py REPOSITORY OUT

Downloads a model of the SmolLM2 family, and writes it in llama.cpp's format.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 of the weights)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def describe_network(out: gguf.GGUFWriter, config: dict[str, int]) -> None:
    for add, key in [
        (out.add_context_length, "max_position_embeddings"),
        (out.add_block_count, "num_hidden_layers"),
        (out.add_embedding_length, "hidden_size"),
        (out.add_feed_forward_length, "intermediate_size"),
        (out.add_head_count, "num_attention_heads"),
        (out.add_head_count_kv, "num_key_value_heads"),
        (out.add_layer_norm_rms_eps, "rms_norm_eps"),
        (out.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def describe_tokenizer(out: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list([tokens[number] for number in range(len(tokens))])
    out.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)


def interleave_halves(weight: np.ndarray, head_size: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weight[(np.arange(0, len(weight), head_size)[:, None] + within_head).ravel()]


def main(repository: str, destination: str) -> None:
    folder = Path(snapshot_download(repository, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    out = gguf.GGUFWriter(destination, "llama")
    describe_network(out, config)
    describe_tokenizer(out, folder)
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = interleave_halves(weight, config["hidden_size"] // config["num_attention_heads"])
        out.add_tensor(names.get_name(name, [".weight"]), weight.astype(np.float32))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


main(*sys.argv[1:])
