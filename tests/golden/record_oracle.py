"""Record village-smollm2.trace again, against SmolLM2-135M-Instruct under llama.cpp.

It needs `llama-server` on the PATH, and the packages gguf and huggingface_hub. The model is
downloaded and converted into the folder that is given. docs/language-models.md has the command.
"""

import contextlib
import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

import tickwork

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GOLDEN = Path(__file__).with_name("village-smollm2.trace")


def tensors(path):
    """A safetensors file of bfloat16, which is the upper half of a float32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16"
            first, last = entry["data_offsets"]
            halves = np.frombuffer(data, "<u2", (last - first) // 2, start + first)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def convert(folder, out):
    def fetch(name):
        return Path(hf_hub_download(MODEL, name, local_dir=folder))

    config, tokenizer, chat = (
        json.loads(fetch(f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.NORMAL, gguf.TokenType.CONTROL]
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds[id in special] for id in range(len(vocabulary))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(fetch("model.safetensors")):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def serving(file):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 2048 --offline"
    server = subprocess.Popen(["llama-server", "--model", file, *options.split()])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not (file := folder / "smollm2.gguf").exists():
        convert(folder, file)
    GOLDEN.unlink(missing_ok=True)
    with serving(file) as url:
        oracle = {"base_url": url, "model": MODEL, "max_tokens": 60, "limit": 1, "key_env": ""}
        settings = {"agents.0.count": 3} | {f"oracle.{key}": item for key, item in oracle.items()}
        actions = [(2, {"$": "Speak", "text": "The winter will be hard."})]
        print(tickwork.run("village", ticks=4, set=settings, actions=actions, out=GOLDEN))
