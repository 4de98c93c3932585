"""Small models of every supported architecture, with random weights, norm gains included."""

import copy
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["[UNK]", "the", "cat", "sat", "on", "a", "mat", "and", "dog", "ran", "far", "away", "from", "it"]
TEXT = "the cat sat on a mat and ran"
WIDTH = 24

_DECODER = {
    "vocab_size": len(WORDS),
    "hidden_size": WIDTH,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 32,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
_HYBRID = _DECODER | {
    "num_hidden_layers": 3,
    "layer_types": ["full_attention", "linear_attention", "full_attention"],
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 0.5},
}
_GPT2 = {"vocab_size": len(WORDS), "n_embd": WIDTH, "n_layer": 2, "n_head": 3, "n_positions": 32}
_GPT2 |= {"bos_token_id": None, "eos_token_id": None}
_BERT = {key: _DECODER[key] for key in _DECODER.keys() - {"head_dim", "num_key_value_heads"}}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 3}
_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2, "out_hidden_size": WIDTH}
_YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 8}

# name: (model type, class, configuration)
SMALL = {
    "gpt2": ("gpt2", "GPT2LMHeadModel", _GPT2),
    "gpt2, other scales": (
        "gpt2",
        "GPT2Model",
        _GPT2 | {"scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False},
    ),
    "bert": ("bert", "BertForMaskedLM", _BERT),
    "bert decoder": ("bert", "BertModel", _BERT | {"is_decoder": True}),
    "llama": ("llama", "LlamaForCausalLM", _DECODER),
    "llama, biases and yarn": (
        "llama",
        "LlamaModel",
        _DECODER | {"attention_bias": True, "rope_parameters": _YARN},
    ),
    "mistral": ("mistral", "MistralForCausalLM", _DECODER | {"sliding_window": 4}),
    "qwen2": ("qwen2", "Qwen2ForCausalLM", _DECODER | _MIXED | {"use_sliding_window": True}),
    "qwen3": ("qwen3", "Qwen3ForCausalLM", _DECODER),
    "qwen3_next": (
        "qwen3_next",
        "Qwen3NextForCausalLM",
        _HYBRID | _EXPERTS | {"shared_expert_intermediate_size": 8, "attention_bias": True},
    ),
    "qwen3_5_text": ("qwen3_5_text", "Qwen3_5ForCausalLM", _HYBRID),
    "qwen3_5": (
        "qwen3_5",
        "Qwen3_5ForConditionalGeneration",
        {"text_config": _HYBRID, "vision_config": _VISION},
    ),
    "qwen3_5_moe_text": (
        "qwen3_5_moe_text",
        "Qwen3_5MoeForCausalLM",
        _HYBRID | _EXPERTS | {"shared_expert_intermediate_size": 8},
    ),
    "qwen3_5_moe": (
        "qwen3_5_moe",
        "Qwen3_5MoeForConditionalGeneration",
        {
            "text_config": _HYBRID | _EXPERTS | {"shared_expert_intermediate_size": 8},
            "vision_config": _VISION,
        },
    ),
    "afmoe": ("afmoe", "AfmoeForCausalLM", _DECODER | _EXPERTS | _MIXED | {"num_dense_layers": 0}),
}


def small_model(name, *, seed=0, **changes):
    model_type, class_name, settings = SMALL[name]
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(settings | changes))
    model = getattr(transformers, class_name)(config).eval()
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for path, parameter in model.named_parameters():
            noise = 0.3 * torch.randn(parameter.shape, generator=generator)
            is_gain = parameter.ndim == 1 and path.endswith("weight")
            parameter.copy_(parameter + noise if is_gain else noise)
    return model


@cache
def small_tokenizer():
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="[UNK]")


def small_pair(name, **changes):
    return small_model(name, **changes), small_tokenizer()


def save_small(name, folder, **changes):
    for part in small_pair(name, **changes):
        part.save_pretrained(folder)
    return folder


def random_directions(count=2, width=WIDTH):
    return torch.randn(count, width, dtype=torch.float64, generator=torch.Generator().manual_seed(1)).numpy()
