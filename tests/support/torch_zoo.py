"""Architectures from transformers, in tiny configurations with random weights."""

import torch
import transformers
from support.torch_models import randomized

# Each family takes those of these settings that its configuration has.
TINY = {
    **dict.fromkeys(("hidden_size", "d_model", "dim", "n_embd", "embedding_size"), 16),
    **dict.fromkeys(("intermediate_size", "d_ff", "hidden_dim", "ffn_dim"), 24),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim", "pooler_hidden_size"), 16),
    **dict.fromkeys(("num_hidden_layers", "n_layer", "n_layers", "num_layers"), 1),
    **dict.fromkeys(("encoder_layers", "decoder_layers", "num_decoder_layers"), 1),
    **dict.fromkeys(("num_attention_heads", "n_head", "n_heads", "num_heads"), 2),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"), 1),
    "num_key_value_heads": 1,
    "d_kv": 8,
    "vocab_size": 50,
    "image_size": 32,
    "patch_size": 8,
    "use_cache": False,
}
WAVE = {
    "conv_dim": (8, 8),
    "conv_stride": (5, 2),
    "conv_kernel": (10, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}


def tokens():
    return {"input_ids": torch.randint(2, 50, (2, 8))}


def padded_tokens():
    return tokens() | {"attention_mask": (torch.arange(8) < torch.tensor([[8], [5]])).long()}


def translation():
    return padded_tokens() | {"decoder_input_ids": torch.randint(2, 50, (2, 3))}


def image():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def wave():
    return {"input_values": torch.randn(2, 200)}


def spectrogram():
    return {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": tokens()["input_ids"]}


def stages(count, **sizes):
    return {"hidden_sizes": [8, 16, 16, 16][:count], "depths": [1] * count, **sizes}


# The inputs, the task and further settings of each family.
FAMILIES = {
    "bert": (padded_tokens, "", {}),
    "resnet": (image, "ForImageClassification", stages(2)),
    "llama": (padded_tokens, "ForCausalLM", {"head_dim": 8}),
    "wav2vec2": (wave, "ForCTC", WAVE),
    "gpt2": (tokens, "ForCausalLM", {}),
    "vit": (image, "ForImageClassification", {}),
    **dict.fromkeys(
        ("albert", "deberta-v2", "distilbert", "electra", "mobilebert", "mpnet", "roberta"),
        (padded_tokens, "", {}),
    ),
    **dict.fromkeys(("convbert", "roformer", "clip_text_model"), (padded_tokens, "", {})),
    "modernbert": (padded_tokens, "", {"num_hidden_layers": 2, "local_attention": 4}),
    **dict.fromkeys(("bloom", "gpt_neox", "phi", "qwen2"), (padded_tokens, "ForCausalLM", {})),
    **dict.fromkeys(("gemma2", "mistral", "qwen3"), (tokens, "ForCausalLM", {"head_dim": 8})),
    "opt": (padded_tokens, "ForCausalLM", {"word_embed_proj_dim": 16}),
    "gptj": (tokens, "ForCausalLM", {"rotary_dim": 4}),
    "mamba": (tokens, "ForCausalLM", {"state_size": 4}),
    "mixtral": (tokens, "ForCausalLM", {"head_dim": 8, "experts_implementation": "batched_mm"}),
    **dict.fromkeys(("t5", "bart", "marian"), (translation, "ForSeq2SeqLM", {})),
    **dict.fromkeys(("beit", "deit", "dinov2"), (image, "", {})),
    "fnet": (tokens, "", {}),
    "xlnet": (padded_tokens, "", {"d_inner": 16, "d_head": 8, "use_mems_eval": False}),
    "efficientnet": (
        image,
        "",
        {"width_coefficient": 0.2, "depth_coefficient": 0.2, "hidden_dim": 256},
    ),
    "glpn": (
        image,
        "ForDepthEstimation",
        stages(4, num_attention_heads=[2] * 4, decoder_hidden_size=8),
    ),
    "swin2sr": (
        image,
        "ForImageToImage",
        {"embed_dim": 8, "depths": [2], "num_heads": [2], "patch_size": 1},
    ),
    "detr": (
        image,
        "ForObjectDetection",
        {"backbone_config": {"model_type": "resnet", **stages(2)}, "num_queries": 3},
    ),
    **dict.fromkeys(("clip_vision_model", "siglip_vision_model"), (image, "", {})),
    "convnext": (image, "", stages(2, num_stages=2, patch_size=4)),
    "convnextv2": (image, "", stages(2, num_stages=2, patch_size=4)),
    "regnet": (image, "", stages(2, groups_width=4)),
    "bit": (image, "", stages(2, num_groups=2, hidden_sizes=[32, 32])),
    "mobilenet_v2": (image, "", {"depth_multiplier": 0.25}),
    "mobilevit": (image, "", {"hidden_sizes": [8, 8, 8], "patch_size": 2}),
    "poolformer": (image, "", stages(4)),
    "swin": (image, "", {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 2}),
    "swinv2": (
        image,
        "",
        {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 2},
    ),
    "segformer": (
        image,
        "ForSemanticSegmentation",
        stages(4, num_attention_heads=[1, 2, 2, 2], decoder_hidden_size=8),
    ),
    **dict.fromkeys(("hubert", "wavlm", "sew", "data2vec-audio"), (wave, "ForCTC", WAVE)),
    "wav2vec2-conformer": (wave, "ForCTC", WAVE),
    "whisper": (spectrogram, "ForSpeechSeq2Seq", {"num_mel_bins": 8, "max_source_positions": 10}),
    "audio-spectrogram-transformer": (
        lambda: {"input_values": torch.randn(2, 28, 18)},
        "",
        {"max_length": 28, "num_mel_bins": 18},
    ),
}


def build(family):
    """The model and its inputs by name."""
    make_inputs, task, settings = FAMILIES[family]
    known = transformers.AutoConfig.for_model(family).to_dict()
    shrunk = {name: value for name, value in TINY.items() if name in known}
    config = transformers.AutoConfig.for_model(family, **shrunk | settings)
    model = randomized(getattr(transformers, f"AutoModel{task}").from_config(config))
    return model, make_inputs()
