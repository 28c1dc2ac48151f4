"""Record some of GPT-2's logits from transformers, for tests/test_gpt2_example.py: ``python -m scripts.record_gpt2``.

It needs the ``interop`` extra and the Hugging Face Hub.
"""

import json
from pathlib import Path

import torch
import transformers

MODEL = "openai-community/gpt2"
TEXT = "The quick brown fox jumps over the lazy dog, and then"
RECORDED = Path(__file__).parent.parent / "tests/gpt2_logits.json"


def main():
    net = transformers.GPT2LMHeadModel.from_pretrained(MODEL).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT).input_ids
    with torch.no_grad():
        [logits] = net(torch.tensor([tokens])).logits
    # The likeliest token at each position, and a spread of the others.
    columns = sorted({*logits.argmax(1).tolist(), *range(0, logits.shape[1], 2500)})
    found = {
        "model": MODEL,
        "versions": {"transformers": transformers.__version__, "torch": torch.__version__},
        "tokens": tokens,
        "columns": columns,
        "logits": logits[:, columns].double().round(decimals=5).tolist(),
    }
    RECORDED.write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
