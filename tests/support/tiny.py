"""Tiny models with random weights and a token for each byte, as transformers folders and as GGUF files."""

import gguf
import tokenizers
import torch
import transformers

from engine.models.local.template import CHATML

SLIDING_WINDOW = 16
_MARKERS = ["<unk>", "<|im_start|>", "<|im_end|>"]
_TOKENS = [*_MARKERS, *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
_SHAPE = {"vocab_size": len(_TOKENS), "hidden_size": 64, "num_hidden_layers": 6, "initializer_range": 0.1}
_SHAPE |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_ATTENTION = _SHAPE | {"intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
_ATTENTION |= {"max_position_embeddings": 2048}
_GEMMA = _ATTENTION | {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": SLIDING_WINDOW}
_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
_TOWER |= {"image_size": 8, "patch_size": 4}
_LINEAR = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2}
_LINEAR |= {"linear_num_value_heads": 2, "head_dim": 32}
_CONFIGS = {
    "gemma3_text": _GEMMA,
    "gemma3": {"text_config": _GEMMA, "vision_config": _TOWER, "mm_tokens_per_image": 4},
    "lfm2": _ATTENTION | {"layer_types": ["conv", "conv", "full_attention"] * 2, "block_auto_adjust_ff_dim": False},
    "mamba": _SHAPE | {"state_size": 16, "time_step_rank": 4},
    "falcon_h1": _ATTENTION | {"mamba_d_ssm": 128, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16},
    "qwen3_5_text": _ATTENTION | _LINEAR,
}


def save_tiny(folder, kind, **changes):
    """Save a model of that type with its tokenizer, and return the model."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(_CONFIGS.get(kind, _ATTENTION) | changes))
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, values in model.named_parameters():
        if name.endswith(("dt_proj.bias", "dt_bias")):
            values.data.fill_(-1)  # or a Mamba layer's state would have too little effect to be seen
    model.save_pretrained(folder)
    words = tokenizers.models.BPE(
        {text: n for n, text in enumerate(_TOKENS)}, [], unk_token="<unk>", byte_fallback=True
    )
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.decoder = tokenizers.decoders.Sequence([tokenizers.decoders.ByteFallback(), tokenizers.decoders.Fuse()])
    tokenizer.add_special_tokens(_MARKERS)
    fast = transformers.TokenizersBackend(tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=CHATML)
    fast.save_pretrained(folder)
    return model


def write_gguf(path, architecture, tensors, fields=()):
    """Write a GGUF file with the tiny vocabulary. In the keys of `fields`, {} stands for the architecture."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_TOKENS)
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256 + [gguf.TokenType.NORMAL])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    adders = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string, list: writer.add_array}
    for key, value in dict(fields).items():
        adders[type(value)](key.format(architecture), value)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


_HEADS = {"{}.feed_forward_length": 64, "{}.attention.head_count": 2, "{}.attention.head_count_kv": 1}
_SSM = {"{}.ssm.conv_kernel": 4, "{}.ssm.inner_size": 128, "{}.ssm.state_size": 16, "{}.ssm.time_step_rank": 4}
_AS_GGUF = {
    "llama": ("llama", _HEADS),
    "gemma3_text": ("gemma3", _HEADS | {"{}.attention.sliding_window": SLIDING_WINDOW, "{}.rope.freq_base": 1e6}),
    "lfm2": (
        "lfm2",
        _HEADS | {"{}.attention.head_count_kv": [0, 0, 1] * 2, "{}.shortconv.l_cache": 3, "{}.rope.freq_base": 1e6},
    ),
    "mamba": ("mamba", _SSM | {"{}.feed_forward_length": 0, "{}.attention.head_count": 0}),
}


def as_gguf(model, path):
    """Write the same model for llama.cpp."""
    architecture, fields = _AS_GGUF[model.config.model_type]
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, tensors = gguf.get_tensor_name_map(code, 6), {}
    for name, values in model.named_parameters():
        if architecture == "gemma3" and name.endswith("norm.weight"):
            values = values + 1
        new = names.get_name(name, try_suffixes=(".weight", ".bias"))
        tensors[new] = (-values.exp() if name.endswith("A_log") else values).detach().squeeze().numpy()
    sizes = {"{}.context_length": 2048, "{}.embedding_length": 64, "{}.block_count": 6}
    return write_gguf(path, architecture, tensors, sizes | {"{}.attention.layer_norm_rms_epsilon": 1e-6} | fields)
