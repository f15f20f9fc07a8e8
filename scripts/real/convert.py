"""Downloads a Llama or a BERT model from Hugging Face, and writes it in llama.cpp's format.

Usage: convert.py REPO OUTPUT

llama.cpp's own converter knows many more models, but needs PyTorch, which is ten times the size of these two.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (importing it teaches numpy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

Json = dict[str, Any]


def read_json(repo: str, name: str) -> Json:
    return json.loads(Path(hf_hub_download(repo, name)).read_text(encoding="utf-8"))


def vocabulary(tokenizer: Json) -> tuple[list[str], set[str]]:
    """Returns the tokens in the order of their ids, and those that are control tokens."""
    ids = tokenizer["model"]["vocab"]
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    return sorted(ids, key=ids.get), control


def token_types(tokens: list[str], control: set[str]) -> list[gguf.TokenType]:
    return [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]


def describe_llama(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens, control = vocabulary(tokenizer)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types(tokens, control))
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def describe_bert(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    tokens, control = vocabulary(tokenizer)

    def respell(token: str) -> str:
        """WordPiece marks the pieces that continue a word, and llama.cpp those that begin one."""
        if token in control:
            return token
        return token[2:] if token.startswith("##") else "\u2581" + token

    writer.add_tokenizer_model("bert")
    writer.add_token_list([respell(token) for token in tokens])
    writer.add_token_types(token_types(tokens, control))
    writer.add_token_type_count(config["type_vocab_size"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """Reorders the rows of each head: llama.cpp rotates neighbouring pairs, where Hugging Face rotates the two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def convert(repo: str, output: str) -> None:
    config = read_json(repo, "config.json")
    is_llama = config["model_type"] == "llama"
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.BERT
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    describe = describe_llama if is_llama else describe_bert
    describe(writer, config, read_json(repo, "tokenizer.json"))

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, stored in load_file(hf_hub_download(repo, "model.safetensors")).items():
        if name.startswith("pooler.") or name.endswith("position_ids"):
            continue
        weights = stored.astype(np.float32)
        if name.endswith("q_proj.weight"):
            weights = interleave(weights, config["num_attention_heads"])
        if name.endswith("k_proj.weight"):
            weights = interleave(weights, config["num_key_value_heads"])
        new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if is_llama and weights.ndim == 2:
            # Eight bits for each weight are faster on a CPU, and lose next to nothing.
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(new_name, gguf.quants.quantize(weights, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(new_name, weights)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
