//! A file is written again with some rows dropped and some changed, and all else as it was.

use std::io::{Read, Write};

use datapalate_data::rewrite::{Edit, Fate, ending_of, rewritten};
use datapalate_data::{Body, ColumnMap, Row, records, rows};
use serde_json::{Value, json};

use crate::labelled::{outcomes, read_labelled};
use crate::{folder, map, read_row};

/// The file with the row at `dropped` gone, and the last label that it has replaced by the first.
fn mended(name: &str, bytes: &[u8], map: &ColumnMap, dropped: Option<usize>) -> Vec<u8> {
    let folder = folder(&[(name.split('#').next().unwrap(), bytes)]);
    let path = folder.path().join(name).display().to_string();
    let all = Vec::from_iter(rows(&path, map).unwrap().map(Result::unwrap));
    let label = |row: &Row| match &row.body {
        Body::Labelled(labelled) => Some(labelled.label.clone()),
        _ => None,
    };
    let last = all.iter().rposition(|row| label(row).is_some()).unwrap();
    let is_wanted = |row: &Row| label(row) == label(&all[0]);
    let fields = all[last].edited(&[Edit::LabelOf(&all[0])], map, is_wanted).unwrap();
    let fate = |at| match at {
        _ if Some(at) == dropped => Fate::Drop,
        _ if at == last => Fate::Change(&fields),
        _ => Fate::Keep,
    };
    rewritten(&path, &Vec::from_iter(all.iter().zip((0..).map(fate))), map).unwrap()
}

#[track_caller]
fn assert_becomes(name: &str, old: &str, new: &str) {
    let found = mended(name, old.as_bytes(), &map(&[]).expecting_labels(), Some(1));
    assert_eq!(String::from_utf8(found).unwrap(), new);
}

#[test]
fn a_table_keeps_its_title_separator_quotes_and_line_ends() {
    assert_becomes(
        "a.csv",
        "\u{feff}Fruit\r\n\r\nid;Text;Label\r\n007;\"a; b\";\"so;ur\"\r\n2;\"two\nlines\";sweet\r\n3;c;sweet",
        "\u{feff}Fruit\r\n\r\nid;Text;Label\r\n007;\"a; b\";\"so;ur\"\r\n3;c;\"so;ur\"",
    );
    assert_becomes(
        "a.tsv",
        "label\ttext\n2.10\tsay \"a\n2.1\tb\n2.1\tc\"\n",
        "label\ttext\n2.10\tsay \"a\n2.10\tc\"\n",
    );
    assert_becomes(
        "a.txt",
        "__label__sour a\n__label__sweet b\n__label__sweet c d\n",
        "__label__sour a\n__label__sour c d\n",
    );
}

#[test]
fn a_labels_number_and_name_change_together() {
    assert_becomes(
        "a.csv",
        "text,label,label_text\na,0,sour\nb,1,sweet\nc,1,sweet\n",
        "text,label,label_text\na,0,sour\nc,0,sour\n",
    );
}

#[test]
fn json_keeps_its_shape_spacing_and_spelling() {
    let [a, b, c, new] = [
        r#"{"text": "\u00e9", "label": 0, "w": 1.50}"#,
        r#"{"text": "b}", "label": 1}"#,
        r#"{ "label" : 1, "text": "c\"", "n": 1e2 }"#,
        r#"{ "label" : 0, "text": "c\"", "n": 1e2 }"#,
    ];
    assert_becomes("a.jsonl", &format!("{a}\r\n{b}\r\n{c}\r\n"), &format!("{a}\r\n{new}\r\n"));
    assert_becomes("a.json", &format!("[\n {a},\n {b},\n {c}\n]"), &format!("[\n {a},\n {new}\n]"));
    assert_becomes(
        "a.json",
        &format!(r#"{{"version": 2, "data": [{a}, {b}, {c}]}}"#),
        &format!(r#"{{"version": 2, "data": [{a}, {new}]}}"#),
    );
    assert_becomes(
        "a.json",
        &format!(r#"{{"7": {a}, "8": {b}, "9": {c}}}"#),
        &format!(r#"{{"7": {a}, "9": {new}}}"#),
    );
    for (old, new) in [
        (r#"{"text":["a","b","c"],"label":[0,1,1]}"#, r#"{"text":["a","c"],"label":[0,0]}"#),
        (
            r#"{"text":{"0":"a","1":"b","2":"c"},"label":{"0":0,"1":1,"2":1}}"#,
            r#"{"text":{"0":"a","2":"c"},"label":{"0":0,"2":0}}"#,
        ),
        (
            r#"{"columns":["text","label"],"index":[0,1,2],"data":[["a",0],["b",1],["c",1]]}"#,
            r#"{"columns":["text","label"],"index":[0,2],"data":[["a",0],["c",0]]}"#,
        ),
    ] {
        assert_becomes("a.json", old, new);
    }
}

#[test]
fn compression_and_utf_16_stay() {
    let (old, new) = ("text,label\né,x\nb,y\nc,y\n", "text,label\né,x\nc,x\n");
    let again = |name, bytes: &[u8]| mended(name, bytes, &map(&[]).expecting_labels(), Some(1));
    let wide = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    assert_eq!(again("a.csv", &wide(old)), wide(new));

    let (mut packer, mut found) =
        (flate2::write::GzEncoder::new(Vec::new(), Default::default()), String::new());
    packer.write_all(old.as_bytes()).unwrap();
    let packed = again("a.csv.gz", &packer.finish().unwrap());
    flate2::read::GzDecoder::new(packed.as_slice()).read_to_string(&mut found).unwrap();
    assert_eq!(found, new);
    assert_eq!(["v1.2.csv.gz", "a.ods#Rows"].map(ending_of), [".csv.gz", ".xlsx"]);
}

#[test]
fn columnar_files_keep_their_class_names_and_other_columns() {
    let files: [(&str, &[u8]); 2] = [
        ("a.parquet", include_bytes!("fixtures/tastes.parquet")),
        ("a.arrow", include_bytes!("fixtures/tastes.arrow")),
    ];
    for (name, bytes) in files {
        let new = mended(name, bytes, &map(&[]).expecting_labels(), Some(2));
        assert_eq!(outcomes(read_labelled(name, &new)), ["Green plums > sour", "Ripe figs > sour"]);
        let folder = folder(&[(name, &new)]);
        let last = records(folder.path().to_str().unwrap()).unwrap().last().unwrap().unwrap();
        assert_eq!(last.fields["tags"], json!(["sour", "sweet"]));
    }
}

#[test]
fn a_sheet_without_a_header_is_written_by_its_columns_numbers() {
    let (bytes, numbered) = (include_bytes!("fixtures/sheets.xlsx"), ["text=1", "label=2"]);
    let new = mended("book.xlsx#Bare #2", bytes, &map(&numbered), None);
    let found = crate::read_file("book.xlsx", new, &numbered);
    assert_eq!(outcomes(found), ["Ripe figs > sweet", "Limes > sweet"]);
}

#[test]
fn an_edit_finds_the_one_place_that_makes_the_row_read_as_wanted() {
    let edited = |old: Value, edit: Edit, new: Value| {
        let wanted = read_row(&new, &[]).unwrap().body;
        let row = read_row(&old, &[]).unwrap();
        row.edited(&[edit], &map(&[]), |row| row.body == wanted).map(|it| Value::from(it) == new)
    };
    let chat = |reply| json!({"prompt": "yes", "note": "yes", "completion": reply});
    assert_eq!(
        edited(chat("yes"), Edit::Replace(json!("yes"), json!("no")), chat("no")),
        Some(true)
    );

    let search = |negatives| json!({"query": "q", "positive": "p", "negatives": negatives});
    let (both, one) = (search(json!(["m", "n"])), search(json!(["n"])));
    assert_eq!(edited(both.clone(), Edit::Remove("m".into()), one.clone()), Some(true));
    let mut scored = both;
    scored["scores"] = json!([0.5, 0.25]);
    assert_eq!(edited(scored, Edit::Remove("m".into()), one), None);
}
