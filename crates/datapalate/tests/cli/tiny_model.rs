//! A random Llama small enough to be trained from nothing within a test.

use std::path::Path;

use rand::RngExt;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

const WIDTH: usize = 32;
const VOCABULARY: usize = 480;

pub fn write(folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    let tokenizer = Path::new(env!("CARGO_MANIFEST_DIR")).join("../render/tests/fixtures/tiny");
    for file in ["tokenizer.json", "tokenizer_config.json"] {
        std::fs::copy(tokenizer.join(file), folder.join(file)).unwrap();
    }
    let config = json!({
        "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "eos_token_id": 2,
    });
    std::fs::write(folder.join("config.json"), config.to_string()).unwrap();

    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), vec![VOCABULARY, WIDTH]),
        ("model.norm".to_owned(), vec![WIDTH]),
    ];
    for layer in 0..2 {
        let norms = ["input_layernorm", "post_attention_layernorm"]
            .map(|name| (name.to_owned(), vec![WIDTH]));
        let projections = [
            "self_attn.q",
            "self_attn.k",
            "self_attn.v",
            "self_attn.o",
            "mlp.gate",
            "mlp.up",
            "mlp.down",
        ];
        let projections = projections.map(|name| (format!("{name}_proj"), vec![WIDTH, WIDTH]));
        let all = norms.into_iter().chain(projections);
        shapes.extend(all.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape)));
    }
    let mut rng = datapalate_tasks::rng("tiny model", &[]);
    let mut draw = |shape: &[usize]| -> Vec<f32> {
        let value = |_| if shape.len() == 1 { 1.0 } else { rng.random_range(-0.2..0.2) };
        (0..shape.iter().product()).map(value).collect()
    };
    let values: Vec<Vec<f32>> = shapes.iter().map(|(_, shape)| draw(shape)).collect();
    let tensors = shapes.iter().zip(&values).map(|((name, shape), values)| {
        (
            format!("{name}.weight"),
            TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap(),
        )
    });
    safetensors::serialize_to_file(tensors, None, &folder.join("model.safetensors")).unwrap();
}
