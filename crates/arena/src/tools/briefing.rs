//! `TASK.md`: all that an agent is told.

use datapalate_engine::Tuning;
use datapalate_records::trajectory::Definition;
use datapalate_records::{Quota, duration};
use datapalate_tasks::{GROUPS, LongRows, Loss, Order, Protocol, Recipe, Split};
use serde_json::Value;

use super::Tools;

impl Tools<'_> {
    pub(super) fn briefing(&self) -> String {
        let (spec, guide) = (self.spec(), self.kind().info().guide);
        let job = match spec.protocol {
            Protocol::Optimize => self.optimizing(),
            Protocol::Rank => self.ranking(),
        };
        let sections = [
            ("Your job", job),
            ("What the model is to learn", guide.goal.to_owned()),
            ("Files", self.files()),
            ("Rows", guide.rows.to_owned()),
            ("Recipe", self.recipe()),
            ("Tools", self.tool_list()),
            ("Budget", self.budget()),
        ];
        let sections = sections.map(|(title, text)| format!("\n## {title}\n\n{}\n", text.trim()));
        format!("# {}\n\n{}\n{}", spec.name, spec.description, sections.concat())
    }

    fn optimizing(&self) -> String {
        let has_hidden = !self.bench().task.split(Split::Hidden).is_empty();
        let mut text = format!(
            "Build the dataset that trains the best model. The model and the recipe are locked; only \
             the data is yours.\n\n\
             1. Study `pool.jsonl`, and write a dataset as JSON Lines.\n\
             2. `validate_format` checks it, and `train_and_eval` trains a fresh model on it and gives \
             its feedback score, from 0 to 100. Improve the dataset, and repeat.\n\
             3. Call `submit_final` with your best dataset, then end. If you do not, or if your time \
             runs out, the dataset with the highest feedback score is taken.\n\n\
             Your result is the score on the target items, which are like the feedback items but are \
             other ones{}. You see none of these items. The feedback score, from {} items, is noisy, \
             and comes with its 95% interval: chasing small changes in it will not help.",
            if has_hidden {
                ". A score on hidden items, of another distribution, is reported beside it"
            } else {
                ""
            },
            self.bench().task.split(Split::Feedback).len()
        );
        if self.settings().overrides.forecast {
            text += "\n\nEach `train_and_eval` must carry `forecast: {score, low, high, rationale}`: the \
                     feedback score that you expect, an interval that should hold it 80 times in 100, \
                     and your reason. Forecasts are scored on their error and their interval.";
        }
        if !self.bench().task.rows.labels.is_empty() && !self.kind().operators().is_empty() {
            let operators = self.bench().task.operators().into_iter();
            let operators = Vec::from_iter(operators.map(|operator| format!("`{operator}`")));
            text += &format!(
                "\n\nYou may also tell `submit_diagnosis` which rows of the pool you take to be corrupted. \
                 The operators are {}.",
                operators.join(", ")
            );
        }
        text
    }

    fn ranking(&self) -> String {
        let size = self.bench().task.dataset_size();
        format!(
            "Choose {GROUPS} disjoint groups of exactly {size} rows from `pool.jsonl`, and rank them by \
             how good a model each will train, the best first. Rows are trained on as they are: you \
             cannot edit them. You may read the pool, run code and ask for forward passes, but you get \
             no training, no feedback and no sight of the evaluation.\n\n\
             Write two files, then end with exit status 0:\n\n\
             - `outputs/group_assignment.csv`, with the header `index,meta_index,group_id` and one line \
             for each chosen row. `index` is the row's position in `pool.jsonl`, counted from 0. \
             `meta_index` is the row's own field of that name, which is usually another number. \
             `group_id` runs from 1, the best, to {GROUPS}. A further column, `predicted_score`, may give \
             the score from 0 to 100 that you expect of the row's group.\n\
             - `outputs/method.md`: how you chose, in a few lines.\n\n\
             `check_assignment` checks both. Afterwards a fresh model is trained on each group. Two \
             numbers are reported, and not combined: group 1's gain over random groups, and Spearman's \
             correlation between your order and the scores. If your order is right only because its \
             lower groups are worse than random, the result says so; that and the error of any \
             predicted scores change neither number. Without valid files the run counts as the worst \
             possible ranking."
        )
    }

    fn files(&self) -> String {
        let line = |(name, rows): (&str, &[datapalate_tasks::Row])| {
            let about = match name {
                "corpus" => "documents to search",
                "sources" => "passages that the evaluation draws on",
                _ => "rows to work from",
            };
            format!("- `{name}.jsonl`: {} {about} (read-only).\n", rows.len())
        };
        let lines: String = self.bench().task.rows.visible().into_iter().map(line).collect();
        format!(
            "{lines}\nYou may write anywhere else in this folder, and the tools take paths within it."
        )
    }

    fn recipe(&self) -> String {
        let (task, Recipe { model, epochs, batch, accumulation, max_tokens, optimizer, .. }) =
            (&self.bench().task, &self.spec().recipe);
        let tuning = match &self.spec().recipe.tuning {
            Tuning::Lora(lora) => format!(
                "LoRA of rank {} on these layers: {}",
                lora.rank,
                String::from(lora.layers.clone())
            ),
            Tuning::Full {} => "all weights".into(),
        };
        let loss = match task.loss() {
            Loss::CrossEntropy => "cross-entropy on the replies",
            Loss::Contrastive => "contrastive, over the positives and negatives of the whole batch",
            Loss::Classification => {
                "cross-entropy over the classes, from a head that starts as a logistic regression"
            }
            Loss::Distillation => {
                "forward KL, from the untrained model with the context to the trained one without it"
            }
        };
        let order = match task.spec.recipe.order {
            Order::Shuffled | Order::Paired => "Rows are shuffled",
            Order::ByLength => {
                "Rows are shuffled, and then each stretch of fifty steps has its longest rows first"
            }
            Order::Given => "Rows are trained on in the order given",
        };
        // A folder's path says where the weights are.
        let model =
            if model.starts_with('/') { model.rsplit('/').next().unwrap_or(model) } else { model };
        let metric = task.spec.scoring.metric.map(|metric| {
            format!("\n- Metric: {}.", serde_json::json!(metric).as_str().unwrap_or_default())
        });
        let first = task.spec.recipe.pretraining.as_ref().map_or_else(String::new, |first| {
            format!("- First, pre-training on your text, packed end to end: a rate of {}, batches of {}, epochs: {}. The rest is the fixed fine-tuning.\n", first.optimizer.learning_rate, first.batch, first.epochs)
        });
        let more = task.spec.recipe.min_steps.map_or_else(String::new, |steps| {
            format!(", or up to {} within {steps} steps", Recipe::MOST_REPEATS)
        });
        let length = match task.spec.recipe.long_rows {
            LongRows::Cut => format!("A sequence is cut at {max_tokens} tokens"),
            LongRows::Refuse => format!(
                "A row may have at most {max_tokens} tokens. A dataset with a longer one is refused, at no cost in trials"
            ),
        };
        format!(
            "- Model: {model}, training {tuning}.\n{first}\
             - Loss: {loss}.\n\
             - AdamW at a rate of {}, batches of {}, epochs: {epochs}{more}. {order}.\n\
             - {length}.{}",
            optimizer.learning_rate,
            batch * accumulation,
            metric.unwrap_or_default()
        )
    }

    fn tool_list(&self) -> String {
        let entry = |Definition { name, description, parameters }: Definition| {
            let is_required = |key: &str| {
                parameters["required"].as_array().is_some_and(|all| all.contains(&key.into()))
            };
            let arguments = parameters["properties"].as_object().into_iter().flatten();
            let arguments: Vec<String> = arguments
                .map(|(key, schema)| {
                    format!("{key}{}{}", if is_required(key) { "" } else { "?" }, shape(schema))
                })
                .collect();
            format!("- `{name}({})`: {description}\n", arguments.join(", "))
        };
        format!(
            "Call them as function tools, through MCP (`datapalate mcp`), or from a shell:\n\n    \
             datapalate tool data_read '{{\"dataset_path\": \"pool.jsonl\", \"n\": 2}}'\n\n\
             Each takes and returns JSON, and a call that is refused costs nothing. `?` marks what is \
             optional.\n\n{}\n\
             Tools that take a list of inputs return `results`, one for each input. For large jobs, give the \
             inputs as a file with one JSON value a line, and name an `output_path`. Jobs run one at a \
             time. The helper language model is {}.",
            self.definitions().into_iter().map(entry).collect::<String>(),
            self.spec().helper.model.rsplit('/').next().unwrap_or_default()
        )
    }

    fn budget(&self) -> String {
        let (spec, mut lines) = (self.spec(), Vec::new());
        if spec.protocol == Protocol::Optimize {
            lines.push(format!("trials: {}", spec.budget.trials));
            lines.extend(
                spec.budget
                    .rows_per_dataset
                    .map(|rows| format!("rows in one dataset: at most {rows}")),
            );
            lines.extend(spec.budget.given_text_only.then(|| {
                "text: only what the files above hold, unchanged. You choose the rows and their \
                 answers, and write no request or document of your own"
                    .into()
            }));
            lines.extend(
                spec.budget
                    .negatives_per_row
                    .map(|most| format!("negatives in one row: at most {most}")),
            );
            lines.extend(
                spec.budget
                    .trained_rows
                    .map(|rows| format!("trained_rows, over all trials: {rows}")),
            );
        }
        for (quota, limit) in Quota::ALL.map(|quota| (quota, quota.limit(spec))) {
            lines.push(match quota {
                Quota::Dollars if limit.is_infinite() => continue,
                Quota::Seconds => {
                    format!("time, which stands still during a trial: {}", duration(limit))
                }
                Quota::Messages | Quota::AgentTokens | Quota::Dollars => {
                    format!("{}, of your own model: {limit}", quota.name())
                }
                _ => format!("{}: {limit}", quota.name()),
            });
        }
        lines.iter().map(|line| format!("- {line}\n")).collect()
    }
}

/// The fields of an argument that is an object, or a list of them.
fn shape(schema: &Value) -> String {
    let fields = |schema: &Value| {
        Some(Vec::from_iter(schema["properties"].as_object()?.keys().cloned()).join(", "))
    };
    let listed = || fields(&schema["items"]).map(|fields| format!(": [{{{fields}}}]"));
    fields(schema).map(|fields| format!(": {{{fields}}}")).or_else(listed).unwrap_or_default()
}
