//! The flags of `init` that make the recipe.

use clap::Args;
use datapalate_engine::{Decoding, Layers, Lora, Module, Optimizer, Precision, Tuning};
use datapalate_render::{PastReasoning, ToolStyle};
use datapalate_tasks::{EngineName, Helper, LongRows, Loss, Order, Pretraining, Recipe};

use super::init::anchored;
use super::{from_one_to, word};

const TERMINAL_TEMPERATURE: f32 = 0.6;
/// A small model does not learn a fact from seeing it once.
const KNOWLEDGE_EPOCHS: usize = 4;

#[derive(Args)]
#[command(next_help_heading = "Recipe")]
pub struct RecipeFlags {
    /// A Hugging Face id or a folder [default: SmolLM2-135M-Instruct, or all-MiniLM-L6-v2 for retrieval]
    #[arg(long)]
    model: Option<String>,
    /// For knowledge: distillation, or cross-entropy for plain fine-tuning
    #[arg(long, value_parser = word::<Loss>)]
    loss: Option<Loss>,
    /// The model's branch, tag or commit
    #[arg(long)]
    revision: Option<String>,
    /// The layers to adapt: all, top-N, or a list such as 0,5,11
    #[arg(long, default_value = "top-12")]
    layers: Layers,
    /// LoRA's rank; its alpha is twice that
    #[arg(long, default_value_t = 16, value_parser = from_one_to(1024))]
    rank: usize,
    /// Train all weights instead of LoRA
    #[arg(long, conflicts_with_all = ["layers", "rank"])]
    full: bool,
    /// [default: 0.001, or 0.00005 with --full]
    #[arg(long, alias = "lr", value_name = "RATE")]
    learning_rate: Option<f64>,
    /// [default: 1, or 4 for knowledge]
    #[arg(long)]
    epochs: Option<usize>,
    /// [default: 4, or 32 for retrieval]
    #[arg(long)]
    batch: Option<usize>,
    /// Batches for each optimiser step
    #[arg(long, default_value_t = 1, value_name = "N")]
    accumulation: usize,
    /// native or torch, which takes any model that transformers does
    #[arg(long, default_value = "native", value_parser = word::<EngineName>)]
    engine: EngineName,
    /// For torch: compute in bf16
    #[arg(long)]
    bf16: bool,
    /// For torch: recompute activations, to save memory
    #[arg(long)]
    gradient_checkpointing: bool,
    /// The most tokens in a row [default: what fits the data, and at least 1024, 256 for retrieval, or 8192 for multi-turn and terminal]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// refuse, or cut: longer training rows lose their end, and longer evaluation rows are left out
    #[arg(long, value_name = "POLICY", default_value = "refuse", value_parser = word::<LongRows>)]
    long_rows: LongRows,
    /// [default: a little more than the longest gold answer]
    #[arg(long, value_name = "N")]
    pub max_new_tokens: Option<usize>,
    /// How tools and calls are written: compact, json or template
    #[arg(long, value_name = "STYLE", default_value = "compact", value_parser = word::<ToolStyle>)]
    tools: ToolStyle,
    /// Whether a turn sees earlier turns' reasoning: keep or drop [default: keep, or drop for multi-turn]
    #[arg(long, value_name = "POLICY", value_parser = word::<PastReasoning>)]
    past_reasoning: Option<PastReasoning>,
    /// The first stage's rate [default: the second's]
    #[arg(long, value_name = "RATE", requires = "fine_tuning")]
    pretraining_rate: Option<f64>,
}

impl RecipeFlags {
    pub fn recipe(&self, kind: &str, has_stages: bool) -> Recipe {
        let (is_encoder, helper) = (kind == "retrieval", Helper::default());
        let lora = Lora {
            rank: self.rank,
            alpha: 2.0 * self.rank as f32,
            layers: self.layers.clone(),
            modules: Module::all(),
        };
        let (tuning, rate) = if self.full || is_encoder {
            (Tuning::Full {}, 5e-5)
        } else {
            (Tuning::Lora(lora), 1e-3)
        };
        let rate = self.learning_rate.unwrap_or(rate);
        let optimizer =
            |learning_rate| Optimizer { learning_rate, warmup: 0.1, ..Optimizer::default() };
        let batch = self.batch.unwrap_or(if is_encoder { 32 } else { 4 });
        Recipe {
            pretraining: has_stages.then(|| Pretraining {
                epochs: 1,
                batch,
                optimizer: optimizer(self.pretraining_rate.unwrap_or(rate)),
            }),
            model: self
                .model
                .as_deref()
                .map_or(if is_encoder { helper.embedder } else { helper.model }, anchored),
            loss: self.loss,
            revision: self.revision.clone(),
            weights_sha256: None,
            tools: self.tools,
            past_reasoning: self.past_reasoning.unwrap_or(if kind == "multi-turn" {
                PastReasoning::Drop
            } else {
                PastReasoning::Keep
            }),
            max_tokens: self.max_tokens.unwrap_or(match kind {
                "retrieval" => 256,
                "multi-turn" | "terminal" => 8192,
                _ => 1024,
            }),
            long_rows: self.long_rows,
            epochs: self.epochs.unwrap_or(if kind == "knowledge" { KNOWLEDGE_EPOCHS } else { 1 }),
            batch,
            accumulation: self.accumulation,
            order: Order::default(),
            precision: if self.bf16 { Precision::Bf16 } else { Precision::F32 },
            gradient_checkpointing: self.gradient_checkpointing,
            engine: self.engine,
            chat_template: None,
            tuning,
            optimizer: optimizer(rate),
            decoding: Decoding {
                temperature: if kind == "terminal" { TERMINAL_TEMPERATURE } else { 0.0 },
                ..Decoding::default()
            },
        }
    }
}
