//! How the result of `tasks` reads.

use crate::commands::{ExportedRows, ExportedTask, ShownTask, TaskContents, TaskEntry, TaskList};
use datapalate_engine::{Precision, Tuning};
use datapalate_tasks::{Budget, EngineName, GROUPS, LongRows, Protocol, Recipe, Source, Spec};

use crate::cli::text::{Text, or_absent};

pub fn list(TaskList { tasks }: &TaskList) -> Text {
    let row = |TaskEntry { name, kind, protocol, text, description, .. }: &TaskEntry| {
        let text = text.map_or_else(|| "published".into(), word);
        vec![name.clone(), kind.clone(), word(*protocol), text, description.clone()]
    };
    let mut text = Text::default();
    text.table(["task", "kind", "protocol", "text", ""], tasks.iter().map(row));
    text
}

pub fn show(ShownTask { spec, contents }: &ShownTask) -> Text {
    let mut text = Text::default();
    heading(spec, &mut text);
    for (at, address) in spec.source.iter().flat_map(Source::addresses).enumerate() {
        text.line(format!("{:<10}{address}", if at == 0 { "Source" } else { "" }));
    }
    if let Some(TaskContents { rows, data_seed, .. }) = contents {
        let size = |name| format!("{name} {}", or_absent(rows[name], |count| count.to_string()));
        let sizes = ["pool", "feedback", "target", "hidden"].map(size).join(", ");
        text.line(format!("Rows      {sizes} (data seed {data_seed})"));
    }
    settings(spec, &mut text);
    if let Some(TaskContents { operators, has_labels: true, .. }) = contents
        && !operators.is_empty()
    {
        text.line(format!("Faults    {}", operators.join(", ")));
    }
    text
}

pub fn exported(ExportedTask { files, lacking }: &ExportedTask) -> Text {
    let mut text = Text::default();
    for ExportedRows { name, path, rows } in files {
        let what = if *name == "tasks" { "tasks, with their tests," } else { "rows" };
        text.line(format!("Wrote {rows} {what} to {}", path.display()));
    }
    for name in lacking {
        text.line(format!(
            "There is no {name} dataset: the task does not know which rows are good."
        ));
    }
    text
}

fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

pub fn heading(spec: &Spec, text: &mut Text) {
    text.line(format!("{} v{}: {}, {}", spec.name, spec.version, spec.kind, word(spec.protocol)))
        .line(spec.description.lines().next().unwrap_or_default())
        .gap();
}

/// The recipe and the budget.
pub fn settings(spec: &Spec, text: &mut Text) {
    let Recipe { model, epochs, batch, accumulation, max_tokens, optimizer, decoding, .. } =
        &spec.recipe;
    let tuning = match &spec.recipe.tuning {
        Tuning::Lora(lora) => {
            format!("LoRA of rank {} on layers {}", lora.rank, String::from(lora.layers.clone()))
        }
        Tuning::Full {} => "all weights".into(),
    };
    let Budget { trials, trained_rows, rows_per_dataset, .. } = &spec.budget;
    let limit = |most: &Option<usize>| most.map_or("any number of".into(), |most| most.to_string());
    text.line(format!("Model     {model}"));
    let precision = if spec.recipe.precision == Precision::Bf16 { "bf16" } else { "f32" };
    if spec.recipe.engine == EngineName::Torch {
        text.line(format!("Engine    torch, in {precision}"));
    } else if spec.recipe.precision != Precision::Auto {
        text.line(format!("Engine    native, in {precision}"));
    }
    if let Some(first) = &spec.recipe.pretraining {
        text.line(format!(
            "First     pre-training on the dataset's text, rate {}, batch {}, epochs {}",
            first.optimizer.learning_rate, first.batch, first.epochs
        ));
    }
    let more = spec.recipe.min_steps.map_or_else(String::new, |steps| {
        format!(" or up to {} within {steps} steps", Recipe::MOST_REPEATS)
    });
    text.line(format!(
        "Training  {tuning}, rate {}, batch {}, epochs {epochs}{more}, up to {max_tokens} tokens a row{}",
        optimizer.learning_rate,
        batch * accumulation,
        if spec.recipe.long_rows == LongRows::Cut { "; longer rows are cut" } else { "" }
    ));
    if spec.kind().is_ok_and(|kind| kind.info().generates(&spec.scoring)) {
        text.line(format!(
            "Decoding  temperature {}, up to {} tokens",
            decoding.temperature, decoding.max_new_tokens
        ));
    }
    text.line(match spec.protocol {
        Protocol::Optimize => format!(
            "Budget    {trials} trials, {} rows a dataset, {} rows in all",
            limit(rows_per_dataset),
            limit(trained_rows)
        ),
        Protocol::Rank => format!("Groups    {GROUPS} of {} rows", limit(rows_per_dataset)),
    });
}
