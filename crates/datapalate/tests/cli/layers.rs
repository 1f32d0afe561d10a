//! The shape of the source: dependencies run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;

use regex::Regex;
use walkdir::WalkDir;

use crate::place::in_repository;

fn captured(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// For each top-level module of a crate, the others that it imports from.
fn imports(source: &std::path::Path) -> BTreeMap<String, BTreeSet<String>> {
    let root = read_to_string(source.join("lib.rs")).unwrap();
    let modules = captured(r"mod (\w+);", &root);
    let mut owners = BTreeMap::from_iter(modules.iter().map(|name| (name.clone(), name)));
    for module in &modules {
        let exported = captured(&format!(r"use (?:self::)?{module}::([^;]+);"), &root).join(" ");
        owners.extend(
            captured(r"\b(\w+)\b(?:[^:]|$)", &exported).into_iter().map(|name| (name, module)),
        );
    }
    let of_module = |module: &String| {
        let files = [source.join(module), source.join(format!("{module}.rs"))].map(WalkDir::new);
        let texts = files
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|file| read_to_string(file.path()).ok());
        let code = texts
            .map(|text| text.split("#[cfg(test)]").next().unwrap().to_owned())
            .collect::<String>();
        let code = Regex::new("//.*").unwrap().replace_all(&code, "");
        let named = captured(r"(\w+)", &captured(r"crate::(\w+|\{[^;]+)", &code).join(" "));
        let others =
            named.iter().filter_map(|name| owners.get(name)).filter(|other| **other != module);
        (module.clone(), others.map(|other| other.to_string()).collect())
    };
    modules.iter().map(of_module).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for folder in std::fs::read_dir(in_repository("crates")).unwrap() {
        let source = folder.unwrap().path().join("src");
        let mut left = imports(&source);
        assert!(left.values().any(|others| !others.is_empty()), "{source:?} was not understood");
        while let Some((leaf, _)) =
            left.iter().find(|(_, others)| others.iter().all(|other| !left.contains_key(other)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle is among these modules of {source:?}: {left:#?}");
    }
}

#[test]
fn the_report_can_neither_train_nor_start_an_agent() {
    for name in ["report", "store", "records"] {
        let manifest = read_to_string(in_repository(&format!("crates/{name}/Cargo.toml"))).unwrap();
        assert_eq!(
            captured("(datapalate-(?:lab|arena|agents|init))", &manifest),
            [""; 0],
            "{name}"
        );
    }
}
