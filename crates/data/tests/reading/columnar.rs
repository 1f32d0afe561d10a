use datapalate_data::{Body, ColumnMap, records, rows};
use serde_json::{Value, json};

use crate::labelled::{outcomes, read_labelled, refusal};
use crate::{folder, read_file, read_path};

const ARROW: &[u8] = include_bytes!("fixtures/tastes.arrow");
const PARQUET: &[u8] = include_bytes!("fixtures/tastes.parquet");
const TYPES: &[u8] = include_bytes!("fixtures/types.arrow");
const CATEGORICAL: &[u8] = include_bytes!("fixtures/categorical.parquet");
const STATE: &[u8] = br#"{"_data_files": [{"filename": "data-0.arrow"}]}"#;

fn fields(files: &[(&str, &[u8])]) -> Vec<Value> {
    let folder = folder(files);
    let records = records(folder.path().to_str().unwrap()).unwrap();
    records.map(|record| record.unwrap().fields.into()).collect()
}

#[test]
fn arrow_types_become_json() {
    let first = json!({
        "view": "more than twelve bytes", "turns": [{"a": 1}, {"b": "x"}], "pair": [0.1, 2.0],
        "counts": {"k": 7}, "day": "2020-02-29", "moment": "2020-02-29 13:05:00", "price": "1.50",
        "picture": {"bytes": 2}, "done": true,
    });
    let second = json!({"turns": [], "pair": [3.0, 4.0], "counts": {}, "done": false});
    assert_eq!(fields(&[("types.arrow", TYPES)]), [first, second]);
}

#[test]
fn classes_get_their_names_and_minus_one_is_none() {
    for (name, bytes) in [("a.arrow", ARROW), ("a.parquet", PARQUET)] {
        let rows = fields(&[(name, bytes)]);
        assert_eq!(rows[0]["votes"], json!([{"for": "sour"}]));
        assert_eq!(rows[1]["tags"], json!(["sour", "sweet"]));
        assert_eq!(
            outcomes(read_labelled(name, bytes)),
            [
                "Green plums > sour",
                "Ripe figs > sweet",
                "have the label -1, which marks a row without one"
            ]
        );
        let chats = read_file(name, bytes, &["prompt=text", "completion=label"]);
        assert!(chats[0].is_ok() && refusal(chats).contains("line 3, field `label`: this is -1"));
    }
}

#[test]
fn class_names_may_lie_beside_the_file() {
    let info = |names: &[&str]| {
        json!({"features": {"counts": {"k": {"_type": "ClassLabel", "names": names}}}}).to_string()
    };
    let names = info(&["a", "b", "c", "d", "e", "f", "g", "h"]);
    let rows = fields(&[("a.arrow", TYPES), ("dataset_info.json", names.as_bytes())]);
    assert_eq!(rows[0]["counts"]["k"], "h");
    let too_few = folder(&[("a.arrow", TYPES), ("dataset_info.json", info(&["a"]).as_bytes())]);
    assert!(refusal(read_path(too_few.path(), &[])).contains("`counts` is 7"));
}

#[test]
fn a_named_answer_is_the_right_option_or_is_refused() {
    let folder = folder(&[("a.parquet", include_bytes!("fixtures/sums.parquet"))]);
    let answers = |pair: &str, first: Option<usize>| {
        let map = ColumnMap::parse(&[pair.into()]).unwrap().ignoring(&["*".into()]);
        let rows = rows(folder.path().to_str().unwrap(), &map.counting_from(first)).unwrap();
        let answer = |body| match body {
            Body::Choice(mut choice) => choice.options.remove(choice.answer),
            other => panic!("{other:?}"),
        };
        rows.map(|row| row.ok().map(|row| answer(row.body))).collect::<Option<Vec<_>>>()
    };
    let right = Some(vec!["three".to_owned(); 2]);
    for pair in ["answer=letter", "answer=digit", "answer_index=slot", "answer_index=from_one"] {
        assert_eq!(answers(pair, None), right, "{pair}");
    }
    assert_eq!(answers("answer=from_one", Some(1)), right);
    assert_eq!([answers("answer=from_one", None), answers("answer=slot", None)], [None, None]);
}

#[test]
fn categoricals_give_their_values_and_a_null_is_no_label() {
    let feather = include_bytes!("fixtures/categorical.feather");
    for (name, bytes) in [("a.parquet", CATEGORICAL), ("a.feather", feather)] {
        let mut rows = read_labelled(name, bytes);
        assert!(refusal(rows.split_off(2)).contains("line 3, field `label`"));
        assert_eq!(outcomes(rows), ["Green plums > sour", "Ripe figs > sweet"]);
    }
}

#[test]
fn a_saved_folder_gives_only_the_files_that_it_lists() {
    let split = [
        ("train/state.json", STATE),
        ("train/data-0.arrow", ARROW),
        ("train/cache-1f.arrow", ARROW),
        ("train/old.arrow", ARROW),
    ];
    let with = |splits: &'static [u8]| [&split[..], &[("dataset_dict.json", splits)]].concat();
    assert_eq!(fields(&with(br#"{"splits": ["train"]}"#)).len(), 3);
    let several = folder(&with(br#"{"splits": ["train", "extra"]}"#));
    assert!(refusal(read_path(several.path(), &[])).contains("several splits (train, extra)"));
    assert_eq!(read_path(&several.path().join("train"), &[]).len(), 3);
    assert_eq!(read_path(&several.path().join("train/[cd]*.arrow"), &[]).len(), 3);
    assert!(
        refusal(read_path(&folder(&split[..1]).path().join("train"), &[])).contains("lacks it")
    );
}

#[test]
fn damaged_arrow_is_a_problem_and_no_panic() {
    for whole in [ARROW, TYPES] {
        let is_refused = |&at: &usize| {
            let mut bytes = whole.to_vec();
            bytes[at] ^= 0x46;
            let folder = folder(&[("a.arrow", &bytes)]);
            records(folder.path().to_str().unwrap()).map_or(true, |mut all| all.any(|r| r.is_err()))
        };
        assert!((0..whole.len()).step_by(7).filter(is_refused).count() > 20);
    }
    assert!(read_file("a.arrow", &ARROW[..ARROW.len() - 20], &[])[0].is_err());
}
