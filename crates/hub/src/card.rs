//! The subsets and splits that a data set's README declares under `configs`.

use std::collections::BTreeMap;

use glob::Pattern;
use serde::Deserialize;

#[derive(Deserialize)]
struct Card {
    configs: Vec<Subset>,
}

#[derive(Deserialize)]
struct Subset {
    config_name: yaml_serde::Value,
    #[serde(default)]
    default: bool,
    data_dir: Option<String>,
    data_files: Option<OneOrMany<Files>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Files {
    Path(String),
    Split { split: String, path: OneOrMany<String> },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    fn all(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

impl Subset {
    fn name(&self) -> String {
        yaml_serde::to_string(&self.config_name).unwrap_or_default().trim().into()
    }

    /// Each split's patterns.
    fn splits(&self) -> BTreeMap<&str, Vec<String>> {
        let folder = self.data_dir.as_ref().map(|dir| format!("{}/", dir.trim_end_matches('/')));
        let placed = |path: &str| {
            format!("{}{}", folder.as_deref().unwrap_or(""), path.trim_start_matches("./"))
        };
        let Some(files) = &self.data_files else { return [("train", vec![placed("*")])].into() };
        let mut splits = BTreeMap::<&str, Vec<String>>::new();
        for files in files.all() {
            let (split, paths) = match files {
                Files::Path(path) => ("train", std::slice::from_ref(path)),
                Files::Split { split, path } => (split.as_str(), path.all()),
            };
            splits.entry(split).or_default().extend(paths.iter().map(|path| placed(path)));
        }
        splits
    }
}

/// Those of the files that are one split of one subset, the default one if it has any of them. An
/// error lists the choices. Files of which the README says nothing all stay.
pub fn one_split(readme: &str, files: Vec<String>) -> Result<Vec<String>, String> {
    let header = readme.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let card = header.and_then(|(header, _)| yaml_serde::from_str::<Card>(header).ok());
    let mut choices = Vec::new();
    for subset in card.map(|card| card.configs).unwrap_or_default() {
        let is_default = subset.default || subset.name() == "default";
        for (split, paths) in subset.splits() {
            let patterns = Vec::from_iter(paths.iter().filter_map(|path| Pattern::new(path).ok()));
            let is_its = |file: &&String| patterns.iter().any(|pattern| pattern.matches(file));
            let its = Vec::from_iter(files.iter().filter(is_its).cloned());
            let label = format!("{} ({}, {split})", paths.join(" and "), subset.name());
            choices.extend((!its.is_empty()).then_some((is_default, its, label)));
        }
    }
    if choices.iter().any(|(is_default, ..)| *is_default) {
        choices.retain(|(is_default, ..)| *is_default);
    }
    match choices.as_slice() {
        [] => Ok(files),
        [(_, its, _), rest @ ..] if rest.iter().all(|(_, other, _)| other == its) => {
            Ok(its.clone())
        }
        _ => Err(Vec::from_iter(choices.iter().map(|(.., label)| label.as_str())).join(", ")),
    }
}
