"""How much of what six small `transformers` models call does the suite cover? Needs torch and transformers.

python benchmarks/coverage.py              # trace each model and report
python benchmarks/coverage.py MODEL...     # only run these, and print a digest of their results
"""

import hashlib
import sys

LANGUAGE = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
DECODER = {**LANGUAGE, "num_key_value_heads": 2}
SPEECH = {"vocab_size": 99, "d_model": 32, "num_mel_bins": 8, "max_source_positions": 16, "max_target_positions": 16}
SPEECH |= {
    f"{side}_{size}": n for side in ("encoder", "decoder") for size, n in [("layers", 1), ("attention_heads", 4)]
}
SPEECH |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1)
MODELS = {
    "Llama": ("ForCausalLM", DECODER),
    "Qwen2": ("ForCausalLM", DECODER),
    "Bert": ("ForMaskedLM", LANGUAGE),
    "Swin": (
        "ForImageClassification",
        {"image_size": 32, "patch_size": 2, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4},
    ),
    "ResNet": ("ForImageClassification", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "Whisper": ("ForConditionalGeneration", {**SPEECH, "begin_suppress_tokens": [2]}),
}


def exercise(name: str) -> None:
    """Build the model, then run inference, greedy generation where it has that, and a training pass."""
    import torch
    import transformers

    torch.manual_seed(0)
    head, sizes = MODELS[name]
    model = getattr(transformers, name + head)(getattr(transformers, f"{name}Config")(**sizes)).eval()
    tokens = torch.tensor([[5, 9, 7, 3, 8, 4], [6, 2, 11, 13, 17, 19]])
    inputs, labels = {"input_ids": tokens, "attention_mask": torch.tensor([[1] * 6, [0] + [1] * 5])}, tokens
    if model.main_input_name == "pixel_values":
        inputs, labels = {"pixel_values": torch.randn(2, 3, 32, 32)}, torch.tensor([0, 1])
    elif model.main_input_name == "input_features":
        inputs = {"input_features": torch.randn(2, 8, 32)}
    with torch.inference_mode():
        results = [model(**inputs, labels=labels).logits]
    if model.can_generate():
        results.append(model.generate(**inputs, max_new_tokens=3, do_sample=False))
    model.train()(**inputs, labels=labels).loss.backward()
    results += [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    print(name, hashlib.sha256(b"".join(x.numpy().tobytes() for x in results)).hexdigest()[:16])


def report() -> None:
    from opfarm.cases.catalogue import Catalogue
    from opfarm.cases.trace.coverage import coverage_of
    from opfarm.cases.trace.program import trace_program

    traces = {}
    for name in MODELS:
        status, traces[name] = trace_program([sys.executable, __file__, name])
        if status:
            sys.exit(f"{name} ended with status {status}")
    traces["All"] = [call for calls in traces.values() for call in calls]
    for name, calls in traces.items():
        coverage = coverage_of(calls, Catalogue())
        covered, total = len(coverage.covered), len(coverage.covered) + len(coverage.missing)
        print(f"{name:8} {covered} of {total} ops, {covered / total:.1%}; missing: {', '.join(coverage.missing)}")
    print(f"Covered, but not in this dtype: {', '.join(coverage.other_dtypes)}")
    print(f"Not counted: {', '.join(coverage.not_counted)}")


if __name__ == "__main__":
    for model_name in sys.argv[1:]:
        exercise(model_name)
    if not sys.argv[1:]:
        report()
