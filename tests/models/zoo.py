"""Small models of many architectures, with random weights, norm gains included."""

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
_LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_LATENT = _BERT | {
    "num_key_value_heads": 4,
    "q_lora_rank": 10,
    "kv_lora_rank": 12,
    "first_k_dense_replace": 2,
}
_LATENT |= {"qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 6}
_PAIR = {
    "vocab_size": len(WORDS),
    "d_model": WIDTH,
    "encoder_layers": 2,
    "decoder_layers": 1,
    "pad_token_id": 0,
}
_PAIR |= {
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 8,
    "decoder_ffn_dim": 8,
}
_IMAGES = _BERT | {"image_size": 6, "patch_size": 2}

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
    "gemma2": (
        "gemma2",
        "Gemma2Model",
        _DECODER | _MIXED | {"attn_logit_softcapping": 1.5, "query_pre_attn_scalar": 4},
    ),
    "gemma3": ("gemma3_text", "Gemma3TextModel", _DECODER | _MIXED | {"query_pre_attn_scalar": 4}),
    "phi3": ("phi3", "Phi3Model", _DECODER | {"partial_rotary_factor": 0.5}),
    "olmo2": ("olmo2", "Olmo2Model", _DECODER),
    "gpt_oss": ("gpt_oss", "GptOssModel", _DECODER | _MIXED | _LOCAL_EXPERTS | {"rope_parameters": _YARN}),
    "deepseek_v3": ("deepseek_v3", "DeepseekV3Model", _LATENT),
    "mixtral": ("mixtral", "MixtralModel", _DECODER | _LOCAL_EXPERTS),
    "modernbert": (
        "modernbert",
        "ModernBertModel",
        _BERT | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    ),
    "roberta": ("roberta", "RobertaModel", _BERT | {"pad_token_id": 0}),
    "distilbert": ("distilbert", "DistilBertModel", _BERT | {"hidden_dim": 16}),
    "mpnet": ("mpnet", "MPNetModel", _BERT),
    "gpt_neox": ("gpt_neox", "GPTNeoXModel", _BERT | {"num_attention_heads": 3}),
    "t5": (
        "t5",
        "T5Model",
        {"vocab_size": len(WORDS), "d_model": WIDTH, "d_kv": 8, "d_ff": 8, "num_layers": 2, "num_heads": 4},
    ),
    "bart": ("bart", "BartForConditionalGeneration", _PAIR | {"max_position_embeddings": 32}),
    "vit": ("vit", "ViTModel", _IMAGES),
    "dinov2": ("dinov2", "Dinov2Model", _IMAGES),
    "whisper": ("whisper", "WhisperModel", _PAIR | {"num_mel_bins": 4, "max_source_positions": 7}),
    # Each of these does something that none above does.
    "bloom": ("bloom", "BloomModel", _BERT),  # ALiBi, in one kernel with q kᵀ
    "cohere": ("cohere", "CohereModel", _DECODER | {"use_qk_norm": True}),  # LayerNorm written out
    "gptj": ("gptj", "GPTJModel", _GPT2 | {"rotary_dim": 4}),  # the norm feeds a parallel MLP too
    "opt": ("opt", "OPTModel", _BERT | {"ffn_dim": 8, "word_embed_proj_dim": WIDTH}),
    "xglm": ("xglm", "XGLMModel", _BERT | {"ffn_dim": 8, "pad_token_id": 0}),  # a floor under its scores
    "olmo": ("olmo", "OlmoModel", _DECODER | {"clip_qkv": 1.5}),
    "bitnet": (
        "bitnet",
        "BitNetModel",
        _DECODER | {"head_dim": 6},
    ),  # a norm across the heads, before the projection
    "deepseek_v2": ("deepseek_v2", "DeepseekV2Model", _LATENT),  # RoPE in complex numbers
    "dinov3": ("dinov3_vit", "DINOv3ViTModel", _IMAGES | {"num_attention_heads": 3}),  # RoPE on some tokens
}


def small_inputs(name):
    """What the forward method of a small model takes."""
    generator = torch.Generator().manual_seed(2)
    if name == "whisper":
        return {"input_features": torch.randn(1, 4, 14, dtype=torch.float64, generator=generator)}
    if "image_size" in SMALL[name][2]:
        return {"pixel_values": torch.randn(1, 3, 6, 6, dtype=torch.float64, generator=generator)}
    return {"input_ids": torch.tensor([small_tokenizer()(TEXT)["input_ids"]])}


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
