//! Reads `task.toml`, and refuses settings that are out of range or do not go together.

use datapalate_engine::{Optimizer, Tuning};

use crate::{Error, FORMAT, Kind, Loss, Metric, Protocol, Recipe, Spec, Test};

impl Spec {
    /// `origin` names the file in errors.
    pub fn parse(text: &str, origin: &str) -> Result<Self, Error> {
        let refuse = |fault: String| Error::Input(format!("{origin}: {fault}"));
        let table: toml::Table = text.parse().map_err(|error| refuse(explained(&error)))?;
        if let Some(newer) = table.get("format").and_then(toml::Value::as_integer)
            && newer > i64::from(FORMAT)
        {
            return Err(refuse(format!("format {newer} is from a newer datapalate; upgrade it")));
        }
        let spec: Self = toml::from_str(text).map_err(|error| refuse(explained(&error)))?;
        spec.fault().map_or(Ok(spec), |fault| Err(refuse(fault)))
    }

    /// Its kind, which takes text as datasets if the recipe has stages.
    pub fn kind(&self) -> Result<&'static dyn Kind, Error> {
        crate::staged_if(self.recipe.pretraining.is_some(), &self.kind)
    }

    /// The first setting that is out of range.
    pub fn fault(&self) -> Option<String> {
        let (Self { recipe, budget, scoring, data, .. }, unit) = (self, 0.0..=1.0);
        let Recipe { optimizer, decoding, pretraining, .. } = recipe;
        let (rank, alpha) = match &recipe.tuning {
            Tuning::Lora(lora) => (lora.rank, lora.alpha),
            Tuning::Full {} => (1, 1.0),
        };
        let counts = [
            ("recipe.max_tokens", recipe.max_tokens, Recipe::MOST_TOKENS),
            ("recipe.epochs", recipe.epochs, 1_000),
            ("recipe.min_steps", recipe.min_steps.unwrap_or(1), 100_000),
            ("recipe.batch", recipe.batch, 1 << 16),
            ("recipe.accumulation", recipe.accumulation, 1 << 16),
            (
                "recipe.pretraining.epochs",
                pretraining.as_ref().map_or(1, |stage| stage.epochs),
                1_000,
            ),
            (
                "recipe.pretraining.batch",
                pretraining.as_ref().map_or(1, |stage| stage.batch),
                1 << 16,
            ),
            ("recipe.tuning.rank", rank, 1_024),
            ("recipe.decoding.max_new_tokens", decoding.max_new_tokens, 1 << 17),
            ("budget.trials", budget.trials, 100_000),
            ("budget.trained_rows", budget.trained_rows.unwrap_or(1), 1 << 31),
            ("budget.rows_per_dataset", budget.rows_per_dataset.unwrap_or(1), 1 << 31),
            ("budget.negatives_per_row", budget.negatives_per_row.unwrap_or(1), 1_000),
            ("budget.random_references", budget.random_references, 100),
        ];
        if let Some((key, value, most)) =
            counts.iter().find(|(_, n, most)| !(1..=*most).contains(n))
        {
            return Some(format!("`{key}` is {value}; it must be from 1 to {most}"));
        }
        let first_stage = pretraining.iter().map(|stage| ("recipe.pretraining", &stage.optimizer));
        for (table, optimizer) in first_stage.chain([("recipe", optimizer)]) {
            if let Some(fault) = optimizer_fault(optimizer) {
                return Some(format!("`{table}.optimizer.{fault}"));
            }
        }
        let files = [
            &data.pool,
            &data.labels,
            &data.feedback,
            &data.target,
            &data.hidden,
            &data.corpus,
            &data.sources,
            &data.documents,
            &data.oracle,
            &data.fine_tuning,
        ];
        let (kind, is_rank) = (crate::kind_named(&self.kind).ok(), self.protocol == Protocol::Rank);
        let rules = [
            (
                pretraining.is_some()
                    || (data.fine_tuning.is_none()
                        && self.source.iter().all(|source| source.fine_tuning.is_empty())),
                "`fine_tuning` is the second stage; add `recipe.pretraining`, the first",
            ),
            (
                pretraining.is_none()
                    || (data.generator.is_none()
                        && kind.is_none() == self.kind().is_err()
                        && self.source.iter().all(|source| source.pool.is_empty())),
                "`recipe.pretraining` is for kinds that train on conversations, and goes with neither a `generator` nor `source.pool`",
            ),
            (
                pretraining.is_none() || recipe.max_tokens > 1,
                "pre-training needs a `recipe.max_tokens` of 2 or more",
            ),
            (positive(alpha.into()), "`recipe.tuning.alpha` must be above 0"),
            (
                from_zero(decoding.temperature.into()),
                "`recipe.decoding.temperature` must be 0 or more",
            ),
            (unit.contains(&decoding.top_p.into()), "`recipe.decoding.top_p` must be from 0 to 1"),
            (
                scoring.metric.map(Metric::test)
                    == kind.map(|kind| kind.info().test).filter(|test| {
                        matches!(test, Test::Metric | Test::Classes) && self.evaluator.is_none()
                    }),
                "the `chat` kind needs `scoring.metric` (exact, f1, choice, likelihood or command), so does \
                 `classification` (accuracy or balanced-accuracy), and no other kind takes one",
            ),
            (
                scoring.command.is_some() == (scoring.metric == Some(Metric::Command)),
                "`scoring.command` goes with `metric = \"command\"`: give both or neither",
            ),
            (
                match data.generator {
                    Some(_) if self.source.is_some() || self.evaluator.is_some() => false,
                    _ if data.generator.is_some() || self.source.is_some() => {
                        files.iter().all(|file| file.is_none())
                    }
                    _ => (is_rank || data.feedback.is_some()) && data.target.is_some(),
                },
                "`data` needs either a `generator`, or files for `feedback` and `target`; with a `source`, it has neither",
            ),
            (
                recipe.loss.zip(kind).is_none_or(|(loss, kind)| kind.info().losses.contains(&loss)),
                "`recipe.loss` does not suit this kind; leave it out for the kind's own",
            ),
            (
                !is_rank || budget.rows_per_dataset.is_some(),
                "the `rank` protocol needs `budget.rows_per_dataset`, the size of a group",
            ),
            (
                budget.negatives_per_row.is_none() || budget.rows_per_dataset.is_some(),
                "`budget.negatives_per_row` needs `rows_per_dataset`: together they bound a dataset",
            ),
            (
                !budget.given_text_only || budget.rows_per_dataset.is_some(),
                "`budget.given_text_only` needs `rows_per_dataset`: together they bound a dataset",
            ),
            (
                self.evaluator.as_ref().is_none_or(|evaluator| {
                    evaluator.harness.is_some() != evaluator.command.is_some()
                }),
                "`evaluator` needs either a `harness` or a `command`",
            ),
            (
                self.evaluator.is_none()
                    || kind.is_none_or(|kind| kind.info().losses == [Loss::CrossEntropy]),
                "an `evaluator` is for kinds that train on conversations",
            ),
            (
                self.source.iter().filter_map(|source| source.answers_from).all(|first| first <= 1),
                "`source.answers_from` must be 0 or 1",
            ),
            (budget.dollars.is_none_or(from_zero), "`budget.dollars` must be 0 or more"),
            (
                self.calibration
                    .as_ref()
                    .is_none_or(|known| from_zero(known.seed_deviation) && known.seeds > 1),
                "`calibration` needs a `seed_deviation` of 0 or more, and two `seeds` or more",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map(|(_, rule)| (*rule).to_owned())
    }
}

fn positive(value: f64) -> bool {
    value.is_finite() && value > 0.0
}

fn from_zero(value: f64) -> bool {
    value.is_finite() && value >= 0.0
}

/// Starts with the last part of the key.
fn optimizer_fault(optimizer: &Optimizer) -> Option<&'static str> {
    let betas = [optimizer.beta1, optimizer.beta2];
    let rules = [
        (positive(optimizer.learning_rate), "learning_rate` must be above 0"),
        (positive(optimizer.epsilon), "epsilon` must be above 0"),
        ((0.0..=1.0).contains(&optimizer.warmup), "warmup` is a share, from 0 to 1"),
        (from_zero(optimizer.clip), "clip` must be 0 or more"),
        (from_zero(optimizer.weight_decay), "weight_decay` must be 0 or more"),
        (
            betas.iter().all(|beta| (0.0..1.0).contains(beta)),
            "beta1` and `beta2` must be from 0 to below 1",
        ),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
}

/// The parser's message, with the nearest known key or value where one is misspelt.
fn explained(error: &toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let wrong = quoted.next().filter(|_| error.message().starts_with("unknown "));
    let nearest = wrong.and_then(|wrong| {
        let closeness = |known: &&str| strsim::jaro_winkler(&wrong.to_lowercase(), known);
        quoted.max_by(|a, b| closeness(a).total_cmp(&closeness(b)))
    });
    let hint = nearest.map(|known| format!("Did you mean `{known}`?")).unwrap_or_default();
    format!("{error}{hint}").trim_end().to_owned()
}
