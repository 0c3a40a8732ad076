//! Repacks SmolLM2 for llama.cpp. Its makers' own files are safetensors, and conda-forge has no converter.

use std::fs;
use std::path::Path;

use serde_json::Value;

const ALIGNMENT: usize = 32;

// The format's codes for the types of values, tensors and tokens.
const U32: u32 = 4;
const I32: u32 = 5;
const F32: u32 = 6;
const TEXT: u32 = 8;
const LIST: u32 = 9;
const F32_TENSOR: u32 = 0;
const BF16_TENSOR: u32 = 30;
const ORDINARY_TOKEN: u32 = 1;
const CONTROL_TOKEN: u32 = 3;

const NUMBERS: [(&str, &str); 8] = [
    ("llama.context_length", "max_position_embeddings"),
    ("llama.embedding_length", "hidden_size"),
    ("llama.block_count", "num_hidden_layers"),
    ("llama.feed_forward_length", "intermediate_size"),
    ("llama.attention.head_count", "num_attention_heads"),
    ("llama.attention.head_count_kv", "num_key_value_heads"),
    ("tokenizer.ggml.bos_token_id", "bos_token_id"),
    ("tokenizer.ggml.eos_token_id", "eos_token_id"),
];

const NAMES: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// The model in `folder`, as one GGUF file.
pub(super) fn repack(folder: &Path) -> Vec<u8> {
    let json =
        |name| serde_json::from_slice::<Value>(&fs::read(folder.join(name)).unwrap()).unwrap();
    let config = json("config.json");
    let facts = facts(&config, &json("tokenizer.json"), &json("tokenizer_config.json"));
    let head_size = number(&config["hidden_size"]) / number(&config["num_attention_heads"]);

    let file = fs::read(folder.join("model.safetensors")).unwrap();
    let (length, rest) = file.split_first_chunk().unwrap();
    let (index, weights) = rest.split_at(usize::from_le_bytes(*length));
    let index: serde_json::Map<String, Value> = serde_json::from_slice(index).unwrap();

    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for (name, tensor) in index.iter().filter(|(name, _)| *name != "__metadata__") {
        let name = NAMES.iter().fold(name.clone(), |name, (old, new)| name.replace(old, new));
        let shape: Vec<_> = tensor["shape"].as_array().unwrap().iter().rev().map(number).collect();
        let bytes =
            &weights[number(&tensor["data_offsets"][0])..number(&tensor["data_offsets"][1])];
        let (kind, bytes) = if shape.len() == 1 {
            (F32_TENSOR, bytes.chunks(2).flat_map(|half| [0, 0, half[0], half[1]]).collect())
        } else if name.contains("attn_q") || name.contains("attn_k") {
            (BF16_TENSOR, interleave(bytes, 2 * shape[0], head_size))
        } else {
            (BF16_TENSOR, bytes.to_vec())
        };
        let sizes = shape.iter().flat_map(|&size| long(size)).collect();
        entries.push(
            [text(&name), word(shape.len() as u32), sizes, word(kind), long(data.len())].concat(),
        );
        data.extend(aligned(bytes));
    }
    let start = [b"GGUF".to_vec(), word(3), long(entries.len()), long(facts.len())];
    [aligned([start.concat(), facts.concat(), entries.concat()].concat()), data].concat()
}

fn facts(config: &Value, tokenizer: &Value, chat: &Value) -> Vec<Vec<u8>> {
    let fact = |key, kind, value| [text(key), word(kind), value].concat();
    let real = |key: &str| (config[key].as_f64().unwrap() as f32).to_le_bytes().to_vec();
    let list = |kind, items: Vec<Vec<u8>>| [word(kind), long(items.len()), items.concat()].concat();

    let mut tokens: Vec<_> = tokenizer["model"]["vocab"].as_object().unwrap().iter().collect();
    tokens.sort_by_key(|(_, id)| number(id));
    let controls = tokenizer["added_tokens"].as_array().unwrap();
    let kind = |id: &Value| {
        if controls.iter().any(|it| it["id"] == *id) { CONTROL_TOKEN } else { ORDINARY_TOKEN }
    };
    let merges = tokenizer["model"]["merges"].as_array().unwrap().iter();

    let mut facts = vec![
        fact("general.architecture", TEXT, text("llama")),
        fact("llama.attention.layer_norm_rms_epsilon", F32, real("rms_norm_eps")),
        fact("llama.rope.freq_base", F32, real("rope_theta")),
        fact("tokenizer.chat_template", TEXT, text(chat["chat_template"].as_str().unwrap())),
        fact("tokenizer.ggml.model", TEXT, text("gpt2")),
        fact("tokenizer.ggml.pre", TEXT, text("smollm")),
        fact(
            "tokenizer.ggml.tokens",
            LIST,
            list(TEXT, tokens.iter().map(|(token, _)| text(token)).collect()),
        ),
        fact(
            "tokenizer.ggml.token_type",
            LIST,
            list(I32, tokens.iter().map(|(_, id)| word(kind(id))).collect()),
        ),
        fact(
            "tokenizer.ggml.merges",
            LIST,
            list(TEXT, merges.map(|it| text(it.as_str().unwrap())).collect()),
        ),
    ];
    facts.extend(NUMBERS.map(|(key, source)| fact(key, U32, word(number(&config[source]) as u32))));
    facts
}

/// llama.cpp rotates neighbouring rows, where the original pairs the two halves of a head.
fn interleave(bytes: &[u8], row_bytes: usize, head_size: usize) -> Vec<u8> {
    let rows: Vec<_> = bytes.chunks(row_bytes).collect();
    let pairs = rows.chunks(head_size).flat_map(|head| head.iter().zip(&head[head_size / 2..]));
    pairs.flat_map(|(first, second)| [*first, *second]).collect::<Vec<_>>().concat()
}

fn aligned(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    bytes
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn word(number: u32) -> Vec<u8> {
    number.to_le_bytes().to_vec()
}

fn long(number: usize) -> Vec<u8> {
    (number as u64).to_le_bytes().to_vec()
}

fn text(text: &str) -> Vec<u8> {
    [long(text.len()), text.into()].concat()
}
