use std::collections::BTreeSet;
use std::path::PathBuf;

use datapalate_data::{Body, Layout, paper_tool_json, records};

use crate::read_path;
use crate::tool_calls::read_tool;

/// Folders whose rows need a join or a reshape first.
const RESHAPED: [&str; 11] = [
    "banking77",
    "cosqa",
    "fictionalqa-sample",
    "intercode-bash",
    "melo-usa",
    "nl2bash",
    "noisy-ag-news",
    "seal-tools",
    "snips",
    "squad-dev",
    "wrench-trec",
];

#[test]
#[ignore = "needs public data"]
fn public_datasets_are_read_whole() {
    let root = PathBuf::from(
        std::env::var_os("DATAPALATE_TEST_DATA")
            .expect("DATAPALATE_TEST_DATA names the data folder"),
    );
    let sources: [(&str, &[&str], Layout, usize); _] = [
        ("arc-easy", &[], Layout::MultipleChoice, 2376),
        ("e2e-cleaned", &["prompt=ref", "completion=mr"], Layout::PromptCompletion, 4299),
        ("e2e-cleaned", &["prompt=ref", "completion=orig_mr"], Layout::PromptCompletion, 4299),
        ("fictionalqa-sample/mcq_grades.jsonl", &[], Layout::MultipleChoice, 75),
        ("glaive", &[], Layout::ShareGpt, 300),
        ("intercode-bash/nl2bash_fs_*.json", &["completion=gold"], Layout::PromptCompletion, 200),
        ("scifact/corpus.jsonl", &[], Layout::BeirCorpus, 5183),
        ("scifact/queries.jsonl", &[], Layout::BeirQueries, 1109),
        ("scifact/qrels/train.tsv", &[], Layout::Qrels, 919),
        ("scifact/qrels/test.tsv", &[], Layout::Qrels, 339),
        ("tau-bench-airline", &[], Layout::OpenAi, 100),
        ("terminus2-golden/*.trajectory*.json", &[], Layout::Atif, 8),
        ("terminus2-golden/*.traces.json", &[], Layout::OpenAi, 17),
        ("tofu", &["--ignore *"], Layout::PromptCompletion, 4000 + 400 + 400 + 117 + 100),
        (
            "tofu/world_facts_perturbed.json",
            &["distractors=perturbed_answer"],
            Layout::MultipleChoice,
            117,
        ),
        ("xlam", &[], Layout::MsSwift, 1000),
    ];
    for (source, pairs, layout, count) in sources {
        let rows = read_path(&root.join(source), pairs);
        assert_eq!(rows.len(), count, "{source}");
        let mut calls = 0;
        for row in rows.into_iter().map(Result::unwrap) {
            assert_eq!(row.layout, layout, "{source}");
            let Body::Chat { conversation, .. } = row.body else { continue };
            calls += conversation.messages.iter().map(|message| message.calls.len()).sum::<usize>();
            for tool in conversation.tools {
                assert_eq!(read_tool(paper_tool_json(&tool)), tool);
            }
        }
        assert!(source != "glaive" || calls == 211, "{calls} calls");
    }

    // Scores and assignments are tables, and no training rows.
    for (source, count) in [("datasense/scores.csv", 240), ("datasense/assignment-*.csv", 250)] {
        let records = records(root.join(source).to_str().unwrap()).unwrap();
        assert_eq!(records.collect::<Result<Vec<_>, _>>().unwrap().len(), count, "{source}");
    }

    let read = sources.iter().filter_map(|(source, ..)| source.split('/').next());
    let covered: BTreeSet<_> = read.chain(RESHAPED).chain(["datasense"]).collect();
    for entry in
        fs_err::read_dir(root).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir())
    {
        assert!(
            covered.contains(entry.file_name().to_str().unwrap()),
            "{:?} is not read",
            entry.path()
        );
    }
}
