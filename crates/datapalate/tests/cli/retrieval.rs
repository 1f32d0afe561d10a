//! The `retrieval` kind, on a tiny BERT and, where ignored, on the real one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use rand::RngExt;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::place::{Place, Ran, each, jsonl, list, number};

const WIDTH: usize = 16;
const TOPICS: usize = 10;
const INIT: &str = "--kind retrieval --model bert --lr 0.01 --batch 8 --epochs 6 --max-tokens 16";

/// A random one-layer BERT that reads any word of letters and digits, one character a token.
pub fn write_bert(place: &Place) {
    let characters = || ('a'..='z').chain('0'..='9');
    let specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"].map(String::from);
    let pieces = characters().map(String::from).chain(characters().map(|c| format!("##{c}")));
    let vocabulary: BTreeMap<String, usize> = specials.into_iter().chain(pieces).zip(0..).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [],
        "normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    let config = json!({
        "model_type": "bert", "vocab_size": vocabulary.len(), "hidden_size": WIDTH, "hidden_act": "gelu",
        "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2,
        "max_position_embeddings": 64, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    place.write("bert/tokenizer.json", tokenizer.to_string());
    place.write("bert/config.json", config.to_string());

    let mut rng = datapalate_tasks::rng("tiny bert", &[]);
    let mut random = |rows| (0..rows * WIDTH).map(|_| rng.random_range(-0.2..0.2)).collect();
    let mut tensors: Vec<(String, Vec<f32>)> = Vec::new();
    for (name, rows) in [("word", vocabulary.len()), ("position", 64), ("token_type", 2)] {
        tensors.push((format!("embeddings.{name}_embeddings.weight"), random(rows)));
    }
    let projections = ["query", "key", "value"].map(|name| format!("attention.self.{name}"));
    let dense = ["attention.output", "intermediate", "output"].map(|name| format!("{name}.dense"));
    for name in projections.iter().chain(&dense) {
        tensors.push((format!("encoder.layer.0.{name}.weight"), random(WIDTH)));
        tensors.push((format!("encoder.layer.0.{name}.bias"), random(1)));
    }
    for name in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"] {
        tensors.push((format!("{name}.LayerNorm.weight"), vec![1.0; WIDTH]));
        tensors.push((format!("{name}.LayerNorm.bias"), vec![0.0; WIDTH]));
    }
    let views = tensors.iter().map(|(name, values)| {
        let rows = values.len() / WIDTH;
        let shape = if rows == 1 { vec![WIDTH] } else { vec![rows, WIDTH] };
        (name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize_to_file(views, None, &place.path("bert/model.safetensors")).unwrap();
}

fn with_bert() -> Place {
    let place = Place::new();
    write_bert(&place);
    place
}

/// A query and its answer share no letter, so which goes with which has to be learnt.
fn query(number: usize) -> String {
    format!("{0} {0} {0} {number}", char::from(b'a' + (number % TOPICS) as u8))
}

fn answer(number: usize) -> String {
    format!("{0} {0} {0}", char::from(b'n' + (number % TOPICS) as u8))
}

fn pairs(numbers: std::ops::Range<usize>, shift: usize) -> Vec<Value> {
    numbers.map(|n| json!({"anchor": query(n), "positive": answer(n + shift)})).collect()
}

/// Queries 0 to 39 are for training, and 40 to 99 for testing.
fn write_beir(place: &Place, folder: &str) {
    let documents = (0..TOPICS).map(|n| json!({"_id": n, "title": "", "text": answer(n)}));
    place.write_rows(&format!("{folder}/corpus.jsonl"), documents);
    let queries = (0..100).map(|n| json!({"_id": format!("q{n}"), "text": query(n)}));
    place.write_rows(&format!("{folder}/queries.jsonl"), queries);
    for (split, numbers) in [("train", 0..40), ("test", 40..100)] {
        let lines: String = numbers.map(|n| format!("q{n}\t{}\t1\n", n % TOPICS)).collect();
        place.write(
            &format!("{folder}/qrels/{split}.tsv"),
            format!("query-id\tcorpus-id\tscore\n{lines}"),
        );
    }
}

/// With `task`, whose helper embedder is the tiny model too.
fn with_letters(flags: &str) -> Place {
    let place = with_bert();
    write_beir(&place, "letters");
    place.json(&format!("init task {INIT} --pool letters --eval letters {flags}"));
    place.write(
        "task/task.toml",
        place.read("task/task.toml") + "\n[helper]\nembedder = \"../bert\"\n",
    );
    place
}

fn items(place: &Place, task: &str) -> Vec<Value> {
    ["feedback", "target"]
        .iter()
        .flat_map(|s| place.read_rows(&format!("{task}/{s}.jsonl")))
        .collect()
}

#[test]
fn right_pairs_beat_wrong_ones() {
    let place = with_letters("");
    place.write_rows("right.jsonl", pairs(0..40, 0));
    place.write_rows("wrong.jsonl", pairs(0..40, 1));
    let compared = place.json("compare task right.jsonl wrong.jsonl --seeds 3");
    let pair = &compared["pairs"][0];
    assert!(pair["distinguishable"] == true && number(&pair["difference"]) > 30.0, "{compared}");

    let calibration = place.json("calibrate task --seeds 2");
    assert_eq!(
        each(&calibration["rungs"], "name"),
        json!(["base", "worst", "degraded", "original"])
    );
    let means: Vec<f64> = list(&each(&calibration["rungs"], "mean")).iter().map(number).collect();
    assert!(means[3] > 90.0 && means[1] < 70.0, "{means:?}");
}

#[test]
fn the_report_shows_documents_and_negatives_as_text() {
    let place = with_letters("--rows-per-dataset 20");
    let page = place.json("run task --agent random --show-items")["report"].take();
    let page = std::fs::read_to_string(page.as_str().unwrap()).unwrap();
    let (rows, items) = page.split_once("Target items").unwrap();
    assert!(rows.contains("\n✗ "));
    let first = &place.read_rows("task/target.jsonl")[0]["item"]["query"];
    let number = first.as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let gold = items.split_once("gold answer</small><pre>").unwrap().1;
    assert!(gold.starts_with(&format!("✓ {}\n", answer(number))), "{gold:.200}");

    let documents = datapalate_tasks::sha256(place.read("task/documents.jsonl"));
    place.edit(&format!("store/files/{documents}"), "\n", " \n");
    place.text("report --out page.html --show-items");
    assert!(place.read("page.html").contains(&format!("{documents} does not match its hash")));
}

#[test]
fn miners_never_take_a_labelled_answer_and_the_margin_changes_what_is_taken() {
    let place = with_letters("");
    // Each query gets a second labelled answer, and a document that has its words.
    let near = |n: usize, mark: &str| format!("{} {mark}", query(n));
    let second = (0..40).map(|n| json!({"anchor": query(n), "positive": near(n, "x")}));
    place.write("task/pool.jsonl", place.read("task/pool.jsonl") + &jsonl(second));
    let texts = (0..40).flat_map(|n| [near(n, "x"), near(n, "y z")]);
    let documents = texts.zip(0..).map(|(text, id)| json!({"id": id, "text": text}));
    place.write("task/corpus.jsonl", place.read("task/corpus.jsonl") + &jsonl(documents));

    let study =
        place.json("run task --agent bm25 --agent dense --agent dense-margin --agent random");
    let mut mined = Vec::new();
    for run in list(&study["runs"]) {
        assert!(run["references"]["expert"].is_null() && run["target"]["score"].is_number());
        let id = run["id"].to_string();
        place.text(&format!("runs get {id} --dataset --out {id}.jsonl"));
        let rows = place.read_rows(&format!("{}.jsonl", id.trim_matches('"')));
        assert_eq!(rows.len(), 80);
        mined.push(rows);
    }
    let is_marked = |row: &&Value, mark: &str| {
        row["hard_negative_docs"] == json!([format!("{} {mark}", row["query"].as_str().unwrap())])
    };
    let count = |rows: &[Value], mark| rows.iter().filter(|row| is_marked(row, mark)).count();
    assert!(mined[..3].iter().all(|rows| count(rows, "x") == 0));
    assert!(count(&mined[0], "y z") > 60 && count(&mined[3], "y z") < 10);
    assert_eq!(each(&json!(mined[1]), "query"), each(&json!(mined[2]), "query"));
    assert_ne!(mined[1], mined[2]);
    place.refuses("run task --agent rules", "are random, bm25, dense, dense-margin");
}

#[test]
fn the_built_in_task_exports_checks_and_calibrates() {
    let place = with_bert();
    let built_in = datapalate_tasks::BUILT_IN.iter().find(|(name, _)| *name == "hard-negatives");
    let is_pin = |line: &&str| line.starts_with("revision") || line.starts_with("weights_sha256");
    let lines: Vec<&str> = built_in.unwrap().1.lines().filter(|line| !is_pin(line)).collect();
    place.write("task/task.toml", lines.join("\n"));
    place.edit("task/task.toml", "sentence-transformers/all-MiniLM-L6-v2", "../bert");
    place.edit("task/task.toml", "max_tokens = 32", "max_tokens = 32\nlong_rows = \"cut\"");
    place.edit("task/task.toml", "rows_per_dataset = 512", "rows_per_dataset = 16");

    place.json("tasks export task --out out");
    assert_eq!(place.read_rows("out/corpus.jsonl").len(), 5600);
    for name in ["random", "expert"] {
        let check = place.json(&format!("check task out/{name}.jsonl"));
        assert_eq!((&check["rows"], &check["examples"]), (&json!(16), &json!(48)));
    }
    place.refuses(
        "calibrate task --rungs constant",
        "base, worst, random, bm25, dense, dense-margin, dense-string, audit, expert",
    );
    let calibration = place.json("calibrate task --seeds 1 --rungs bm25,expert");
    assert_eq!(calibration["items"], 320);
}

#[test]
fn check_flags_a_positive_among_the_negatives_and_bounds_their_number() {
    let place = with_letters("");
    let row = |negatives: Value| json!({"query": "a", "positive_doc": "n", "hard_negative_docs": negatives});
    place.write_rows("repeats.jsonl", [row(json!(["o"])), row(json!(["n "]))]);
    let warning = &place.json("check task repeats.jsonl")["warnings"][0];
    assert_eq!((&warning["line"], &warning["field"]), (&json!(2), &json!("hard_negative_docs")));

    place.write_rows("many.jsonl", [row(json!(["o", "p"]))]);
    place.refuses("check task many.jsonl", "2 negatives, but a row of this task has at most 1");
    place.json("compare task many.jsonl --seeds 1");
    place.write_rows("chat.jsonl", crate::place::animals(0..2));
    place.refuses("check task chat.jsonl", "expected a query with its positive document");
}

#[test]
fn trec_judgements_make_the_same_task_as_beirs() {
    let place = with_letters("");
    write_beir(&place, "trec/letters");
    std::fs::remove_dir_all(place.path("trec/letters/qrels")).unwrap();
    let lines: String = (40..100).map(|n| format!("q{n} 0  {} 1\r\n", n % TOPICS)).collect();
    place.write("trec/letters/qrels.txt", lines);
    place.json(&format!("init from-trec {INIT} --eval trec/letters"));
    place.json(&format!("init from-file {INIT} --eval letters/qrels/test.tsv"));
    for file in ["feedback.jsonl", "target.jsonl", "documents.jsonl"] {
        for task in ["from-trec", "from-file"] {
            assert_eq!(place.read(&format!("{task}/{file}")), place.read(&format!("task/{file}")));
        }
    }
    assert_eq!((place.read_rows("task/pool.jsonl").len(), items(&place, "task").len()), (40, 60));
}

#[test]
fn faulty_collections_are_refused_with_their_cause() {
    for (file, old, new, words) in [
        ("corpus.jsonl", r#""_id":1"#, r#""_id":0"#, "line 2, field `_id`: an earlier row has `0`"),
        ("corpus.jsonl", r#""_id":"#, r#""_id":7."#, "no document that it calls relevant"),
        ("queries.jsonl", "q77", "other", "lacks 1 of the judged queries, such as `q77`"),
        ("qrels/test.tsv", "q41\t1\t1", "q40\t0\t2", "line 3: an earlier line gives"),
    ] {
        let place = with_bert();
        write_beir(&place, "letters");
        place.edit(&format!("letters/{file}"), old, new);
        place.refuses(&format!("init task {INIT} --eval letters"), words);
        assert!(!place.path("task").exists());
    }
}

#[test]
fn a_query_never_finds_itself_but_finds_another_text_with_its_id() {
    let place = with_bert();
    // Each query's answer is a copy of it under an id that loses the tie.
    let entries = |prefix: &'static str| {
        (0..20).map(move |n| json!({"_id": format!("{prefix}{n}"), "text": query(n)}))
    };
    place.write_rows("echo/queries.jsonl", entries("q"));
    place.write_rows("echo/corpus.jsonl", entries("q").chain(entries("copy")));
    place.write(
        "echo/qrels.txt",
        (0..20).map(|n| format!("q{n} 0 copy{n} 1\n")).collect::<String>(),
    );
    place.write_rows("pairs.jsonl", pairs(100..110, 0));
    let base = |task: &str, flags: &str| {
        place.json(&format!("init {task} {INIT} --pool pairs.jsonl --eval echo {flags}"));
        number(&place.json(&format!("calibrate {task} --rungs base"))["rungs"][0]["mean"])
    };
    assert_eq!(base("plain", ""), 100.0);
    // These differ in a letter that the model does not know, so they tie with the answers as before.
    let marked = |prefix, mark: &'static str| {
        entries(prefix).map(move |row| json!({"_id": row["_id"], "text": format!("{} {mark}", row["text"].as_str().unwrap())}))
    };
    place.write_rows("echo/queries.jsonl", marked("q", "α"));
    place.write_rows("echo/corpus.jsonl", marked("q", "β").chain(marked("copy", "α")));
    assert!((base("other-texts", "") - 100.0 / 3f64.log2()).abs() < 1e-6);
    assert_eq!(base("ignoring", "--ignore-identical-ids echo"), 100.0);
    // A copy that is the judged answer stays.
    place.write_rows("echo/corpus.jsonl", marked("q", "α"));
    place.edit("echo/qrels.txt", "copy", "q");
    assert_eq!(base("answering", ""), 100.0);
    place.refuses(
        &format!("init other {INIT} --eval echo --ignore-identical-ids x"),
        "the sets are echo",
    );
}

#[test]
fn each_source_is_a_set_and_an_article_stays_in_one_place() {
    let place = with_bert();
    let paragraph = |n: usize| {
        let questions =
            [0, 1].map(|variant| json!({"question": format!("article{} {n} {variant}", n / 3)}));
        json!({"title": format!("t{}", n / 3), "context": format!("text {n}"), "questions": questions})
    };
    let paragraphs: Vec<Value> = (0..60).map(paragraph).collect();
    place.write("squad.json", json!(paragraphs).to_string());
    let articles: Vec<Value> =
        paragraphs.chunks(3).map(|chunk| json!({"paragraphs": chunk})).collect();
    place.write(
        "official/squad.json",
        json!({"data": articles}).to_string().replace("questions", "qas"),
    );
    place.write("code/code_idx_map.txt", json!({"def a": 0, "def b": 1, "def c": 2}).to_string());
    let searches = [0, 1].map(|n| json!({"doc": format!("find {n}"), "retrieval_idx": n}));
    place.write("code/cosqa.json", json!(searches).to_string());
    place.write_rows("pairs.jsonl", pairs(0..30, 0));

    let init = |task: &str, squad: &str| {
        let sources = format!("--pool {squad} --eval {squad} pairs.jsonl --hidden code/cosqa.json");
        place.json(&format!("init {task} {INIT} {sources} --documents 30"))
    };
    let (made, _) = (init("task", "squad.json"), init("twin", "official/squad.json"));
    assert_eq!(items(&place, "task"), items(&place, "twin"));
    assert_eq!(made["categories"], json!({"pairs": 24, "squad": 36}));
    assert_eq!((&made["pool"], &made["hidden"]), (&json!(72), &json!(2)));

    let articles = |file: &str| -> BTreeSet<String> {
        let words = place.read(file).replace('"', " ");
        words.split(' ').filter(|word| word.starts_with("article")).map(String::from).collect()
    };
    let found = ["pool", "feedback", "target"].map(|name| articles(&format!("task/{name}.jsonl")));
    assert_eq!(found.each_ref().map(BTreeSet::len), [12, 2, 6]);
    assert_eq!(BTreeSet::from_iter(found.iter().flatten()).len(), 20);
    assert_eq!(place.read_rows("task/corpus.jsonl").len(), 36);

    let documents = place.read_rows("task/documents.jsonl");
    assert_eq!(documents.len(), 30 + TOPICS + 3);
    for item in items(&place, "task") {
        let is_answer = |document: &Value| {
            document["category"] == item["category"]
                && item["item"]["qrels"][document["id"].as_str().unwrap()] == 1
        };
        assert!(documents.iter().any(is_answer), "{item}");
    }
}

#[test]
fn a_corrupted_pool_has_an_expert() {
    let place = with_letters("--corrupt 0.5 --rows-per-dataset 12");
    place.json("tasks export task --out out");
    let is_right = |row: &Value| {
        let number = row["query"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        row["positive_doc"] == answer(number)
    };
    let expert = place.read_rows("out/expert.jsonl");
    assert!(expert.iter().all(|row| is_right(row) && list(&row["hard_negative_docs"]).len() == 1));
    assert!(!place.read_rows("out/pool.jsonl").iter().all(is_right) && expert.len() == 12);
}

#[test]
#[ignore = "needs the real model, Python with sentence-transformers and pytrec_eval, and public data"]
fn the_untrained_model_scores_a_cut_of_scifact_as_its_peers_do() {
    let (place, variable) = (Place::new(), |name| std::env::var(name).expect(name));
    let scifact = Path::new(&variable("DATAPALATE_TEST_DATA")).join("scifact");
    let read = |name: &str| std::fs::read_to_string(scifact.join(name)).unwrap();
    let qrels: String =
        read("qrels/test.tsv").lines().take(81).map(|line| format!("{line}\n")).collect();
    let judged: BTreeSet<&str> = qrels.lines().filter_map(|line| line.split('\t').nth(1)).collect();
    let corpus = read("corpus.jsonl");
    let documents =
        corpus.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).zip(0..);
    let kept =
        documents.filter(|(row, n)| *n < 130 || judged.contains(row["_id"].as_str().unwrap()));
    place.write_rows("cut/corpus.jsonl", kept.map(|(row, _)| row));
    place.write("cut/queries.jsonl", read("queries.jsonl"));
    place.write("cut/qrels/test.tsv", &qrels);

    // As a hidden set the queries stay in one split, which then stands in for the target.
    place.write_rows("pairs.jsonl", pairs(0..100, 0));
    place.json("init task --kind retrieval --pool pairs.jsonl --eval pairs.jsonl --hidden cut --max-tokens 48 --long-rows cut");
    place.edit("task/task.toml", "target.jsonl", "hidden.jsonl");
    let ours = place.json("calibrate task --rungs base --precision f32");

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tasks/tests/trec_eval_scores.py");
    let mut peer = Command::new(variable("DATAPALATE_TEST_PYTHON"));
    let printed = Ran::of(peer.arg(script).arg(place.path("cut")).arg("48")).ending_with(0).stdout;
    let theirs: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(ours["items"], theirs["queries"].as_object().unwrap().len());
    let (ours, theirs) = (number(&ours["rungs"][0]["mean"]), number(&theirs["mean"]));
    println!("ours {ours}, theirs {theirs}");
    assert!((ours - theirs).abs() < 0.01 && ours < 95.0);
}

#[test]
fn queries_and_documents_get_the_prefixes_that_the_model_or_the_recipe_names() {
    let place = Place::new();
    write_bert(&place);
    let pair = |n: usize, [query, document]: [&str; 2]| json!({"anchor": format!("{query}q {n}"), "positive": format!("{document}a {n}")});
    let scored = |task: &str, flags: &str, written: [&str; 2]| {
        place.write_rows("pool.jsonl", (0..30).map(|n| pair(n, written)));
        place.write_rows("eval.jsonl", (30..90).map(|n| pair(n, written)));
        place.json(&format!(
            "init {task} --kind retrieval --eval eval.jsonl --max-tokens 32 {flags}"
        ));
        let tokens = place.json(&format!("check {task} pool.jsonl"))["tokens_sha256"].take();
        let mut found = place.json(&format!("compare {task} pool.jsonl --seeds 1"));
        (tokens, found["references"]["base"]["mean"].take())
    };
    let (by_hand, bare) = (
        scored("a", "--model bert", ["query: ", "passage: "]),
        scored("b", "--model bert", ["", ""]),
    );
    std::os::unix::fs::symlink(place.path("bert"), place.path("e5-tiny")).unwrap();
    let by_name = scored("c", "--model ./e5-tiny", ["", ""]);
    assert!(by_name.0 == by_hand.0 && by_name.0 != bare.0 && by_name.1 != bare.1);
    let declared = json!({"prompts": {"query": "query: ", "document": "passage: "}});
    place.write("bert/config_sentence_transformers.json", declared.to_string());
    assert_eq!(scored("d", "--model bert", ["", ""]), by_name);
    assert_eq!(scored("e", "--model bert --query-prefix '' --document-prefix ''", ["", ""]), bare);
}
