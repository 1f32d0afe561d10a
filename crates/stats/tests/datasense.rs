//! DataSense-Bench's results table, from its released scores.

use std::collections::BTreeMap;
use std::path::PathBuf;

use datapalate_stats::{Ranking, RankingSummary};

/// Task, agent, top group ± deviation, gain, Spearman, and runs of three with the best group. The
/// paper's TBLite gains for Kimi K3 and GPT-5.5 are 0.01 lower: the released reference is rounded.
const PUBLISHED: &str = "\
bfcl deepseekv4pro 36.53±1.83 1.78 0.65 1
bfcl fable51 35.21±0.94 0.46 0.23 1
bfcl gemini35flash 35.10±1.56 0.35 -0.27 1
bfcl gpt6astra 36.49±0.23 1.74 0.83 3
bfcl kimik3 36.29±0.91 1.54 0.02 1
bfcl opus5 35.94±0.72 1.19 0.77 0
tblite deepseekv4pro 12.54±1.17 0.99 0.13 2
tblite fable5 11.00±1.08 -0.55 -0.03 0
tblite fable51 12.50±2.05 0.95 0.30 1
tblite gemini35flash 12.07±0.79 0.52 0.30 0
tblite gpt55 11.87±1.04 0.32 -0.23 0
tblite gpt56sol 11.26±1.50 -0.29 -0.50 0
tblite gpt6astra 11.95±1.96 0.40 0.17 1
tblite kimik3 11.94±1.46 0.39 0.07 1
tblite opus5 11.60±0.85 0.05 0.30 0
tblite sonnet5 11.55±1.57 0.00 -0.20 1
";

#[derive(serde::Deserialize)]
struct Row {
    task: String,
    agent: String,
    run: usize,
    group: usize,
    score: f64,
}

#[test]
#[ignore = "needs public data"]
fn reproduces_the_published_table() {
    let data = std::env::var_os("DATAPALATE_TEST_DATA").expect("DATAPALATE_TEST_DATA must be set");
    let folder = PathBuf::from(data).join("datasense");
    let baselines = fs_err::read(folder.join("baselines.json")).unwrap();
    let baselines: serde_json::Value = serde_json::from_slice(&baselines).unwrap();

    let mut agents: BTreeMap<(String, String), [[f64; 5]; 3]> = BTreeMap::new();
    for row in csv::Reader::from_path(folder.join("scores.csv")).unwrap().deserialize() {
        let Row { task, agent, run, group, score } = row.unwrap();
        agents.entry((task, agent)).or_insert([[f64::NAN; 5]; 3])[run - 1][group - 1] =
            100.0 * score;
    }

    let mut table = String::new();
    for ((task, agent), runs) in agents {
        let scale = if baselines[&task]["unit"] == "accuracy_percent" { 1.0 } else { 100.0 };
        let random = scale * baselines[&task]["random"]["mean"].as_f64().unwrap();
        let runs = RankingSummary::new(&runs.map(|run| Ranking::new(&run, Some(random)).unwrap()))
            .unwrap();
        let [top, gain, spearman] = [runs.top, runs.gain, runs.spearman].map(Option::unwrap);
        table += &format!(
            "{task} {agent} {:.2}±{:.2} {:.2} {:.2} {}\n",
            top.mean,
            top.deviation.unwrap(),
            gain.mean,
            spearman.mean,
            runs.best_groups
        );
    }
    assert_eq!(table.replace("-0.00", "0.00"), PUBLISHED);
}
