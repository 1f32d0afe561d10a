//! The flags of `init` that make the recipe.

use clap::Args;
use datapalate_engine::{Decoding, Layers, Lora, Module, Optimizer, Precision, Tuning};
use datapalate_render::{PastReasoning, ToolStyle};
use datapalate_tasks::model::{is_encoder, needs_gpu};
use datapalate_tasks::{EngineName, Helper, KindInfo, LongRows, Loss, Order, Pretraining, Recipe};

use super::values::{anchored, from_one_to, word};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Recipe")]
pub struct RecipeFlags {
    /// A Hugging Face id or a folder [default: SmolLM2-135M-Instruct, or all-MiniLM-L6-v2 for classification and retrieval]
    #[arg(long)]
    pub model: Option<String>,
    /// For knowledge: distillation, or cross-entropy for plain fine-tuning
    #[arg(long, value_parser = word::<Loss>)]
    pub loss: Option<Loss>,
    /// The model's branch, tag or commit
    #[arg(long)]
    pub revision: Option<String>,
    /// The layers to adapt: all, top-N, or a list such as 0,5,11 [default: top-12]
    #[arg(long)]
    pub layers: Option<Layers>,
    /// LoRA's rank; its alpha is twice that [default: 16]
    #[arg(long, value_parser = from_one_to(1024))]
    pub rank: Option<usize>,
    /// Train all weights instead of LoRA
    #[arg(long, conflicts_with_all = ["layers", "rank"])]
    pub full: bool,
    /// [default: 0.001, or 0.00005 with --full; for chat with the default model, 0.002; for classification, 0.0001 for an encoder and 0.0003 with LoRA]
    #[arg(long, alias = "lr", value_name = "RATE")]
    pub learning_rate: Option<f64>,
    /// [default: 1, or 4 for knowledge; for classification, up to 8 if that takes no more than 120 steps]
    #[arg(long)]
    pub epochs: Option<usize>,
    /// [default: 4, or 2 for chat, or 32 for classification and retrieval]
    #[arg(long)]
    pub batch: Option<usize>,
    /// Batches for each optimiser step [default: 1]
    #[arg(long, value_name = "N")]
    pub accumulation: Option<usize>,
    /// native or torch, which takes any model that transformers does [default: native]
    #[arg(long, value_parser = word::<EngineName>)]
    pub engine: Option<EngineName>,
    /// Compute in bf16 [default: in torch, if the model needs a GPU; the native engine takes the quickest]
    #[arg(long)]
    pub bf16: bool,
    /// For torch: recompute activations, to save memory
    #[arg(long)]
    pub gradient_checkpointing: bool,
    /// The most tokens in a row [default: what fits the data, and at least 1024, 256 for retrieval, 512 for classification, or 8192 for multi-turn and terminal]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// refuse, or cut: longer training rows lose their end, and longer evaluation rows are left out or, for classification, cut too [default: refuse]
    #[arg(long, value_name = "POLICY", value_parser = word::<LongRows>)]
    pub long_rows: Option<LongRows>,
    /// [default: a little more than the longest gold answer]
    #[arg(long, value_name = "N")]
    pub max_new_tokens: Option<usize>,
    /// How tools and calls are written: compact, json or template [default: compact]
    #[arg(long, value_name = "STYLE", value_parser = word::<ToolStyle>)]
    pub tools: Option<ToolStyle>,
    /// Whether a turn sees earlier turns' reasoning: keep or drop [default: keep, or drop for multi-turn]
    #[arg(long, value_name = "POLICY", value_parser = word::<PastReasoning>)]
    pub past_reasoning: Option<PastReasoning>,
    /// Let the model reason before every answer; give it room with --max-new-tokens [default: for multi-turn and terminal, if the pool reasons]
    #[arg(long)]
    pub thinking: bool,
    /// For retrieval: what is put before each query [default: the model's own]
    #[arg(long, value_name = "TEXT")]
    pub query_prefix: Option<String>,
    /// For retrieval: what is put before each document [default: the model's own]
    #[arg(long, value_name = "TEXT")]
    pub document_prefix: Option<String>,
    /// The first stage's rate [default: the second's]
    #[arg(long, value_name = "RATE", requires = "fine_tuning")]
    pub pretraining_rate: Option<f64>,
}

impl RecipeFlags {
    pub(crate) fn recipe(&self, kind: KindInfo, has_stages: bool) -> Recipe {
        let mut recipe = self.tuned(kind, has_stages, self.full);
        // An encoder has no LoRA.
        if is_encoder(kind, &recipe) {
            recipe = self.tuned(kind, has_stages, true);
        }
        if needs_gpu(&recipe) {
            recipe.precision = Precision::Bf16;
        }
        recipe
    }

    fn tuned(&self, kind: KindInfo, has_stages: bool, is_full: bool) -> Recipe {
        let helper = Helper::default();
        let (usual, rank) = (kind.defaults, self.rank.unwrap_or(16));
        let lora = Lora {
            rank,
            alpha: 2.0 * rank as f32,
            layers: self.layers.clone().unwrap_or(Layers::Top(12)),
            modules: Module::all(),
        };
        let (tuning, rate) = if is_full {
            (Tuning::Full {}, usual.full_rate)
        } else {
            let rate = usual.small_model_rate.filter(|_| self.model.is_none());
            (Tuning::Lora(lora), rate.unwrap_or(usual.lora_rate))
        };
        let rate = self.learning_rate.unwrap_or(rate);
        let optimizer =
            |learning_rate| Optimizer { learning_rate, warmup: 0.1, ..Optimizer::default() };
        let batch = self.batch.unwrap_or(usual.batch);
        Recipe {
            pretraining: has_stages.then(|| Pretraining {
                epochs: 1,
                batch,
                optimizer: optimizer(self.pretraining_rate.unwrap_or(rate)),
            }),
            model: self
                .model
                .as_deref()
                .map_or(if kind.only_reads() { helper.embedder } else { helper.model }, anchored),
            loss: self.loss,
            revision: self.revision.clone(),
            weights_sha256: None,
            tools: self.tools.unwrap_or(ToolStyle::Compact),
            past_reasoning: self.past_reasoning.unwrap_or(usual.past_reasoning),
            max_tokens: self.max_tokens.unwrap_or(usual.max_tokens),
            long_rows: self.long_rows.unwrap_or_default(),
            epochs: self.epochs.unwrap_or(usual.epochs),
            min_steps: usual.min_steps.filter(|_| self.epochs.is_none()),
            batch,
            accumulation: self.accumulation.unwrap_or(1),
            order: Order::Paired,
            precision: if self.bf16 { Precision::Bf16 } else { Precision::Auto },
            gradient_checkpointing: self.gradient_checkpointing,
            engine: self.engine.unwrap_or_default(),
            needs_gpu: false,
            chat_template: None,
            thinking: self.thinking,
            query_prefix: self.query_prefix.clone(),
            document_prefix: self.document_prefix.clone(),
            tuning,
            optimizer: optimizer(rate),
            decoding: Decoding { temperature: usual.temperature, ..Decoding::default() },
        }
    }
}
