use std::io::Write;

use datapalate_data::{MAX_NESTING, MAX_ROW_BYTES, Problem, Row, records};

use crate::{bodies, folder, read_file, read_path};

const ONE: &str = r#"{"prompt":"Tea, or \"café\"?","completion":"Tea;\nthanks"}"#;
const TWO: &str = r#"{"prompt":"Six by seven?","completion":"42"}"#;
const CSV: &str =
    "prompt,completion\n\"Tea, or \"\"café\"\"?\",\"Tea;\nthanks\"\nSix by seven?,42\n";
const PARQUET: &[u8] = include_bytes!("fixtures/calls.parquet");

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The line of each row, or of each problem.
fn lines(rows: &[Result<Row, Problem>]) -> Vec<Result<usize, usize>> {
    rows.iter().map(|row| row.as_ref().map(|row| row.line).map_err(|p| p.line.unwrap())).collect()
}

#[track_caller]
fn assert_fault(name: &str, bytes: impl AsRef<[u8]>, line: Option<usize>, cause: &str) {
    let problem = read_file(name, bytes, &[]).into_iter().find_map(Result::err).expect("a problem");
    assert!(problem.file.as_ref().unwrap().ends_with(name), "{problem}");
    assert!(problem.line == line && problem.message.contains(cause), "{problem}");
}

#[test]
fn every_container_gives_the_same_rows() {
    let jsonl = format!("{ONE}\n{TWO}\n");
    let semicolons =
        "prompt;completion\n\"Tea, or \"\"café\"\"?\";\"Tea;\nthanks\"\nSix by seven?;42";
    let tabs = "Prompt\tCompletion\nTea, or \"café\"?\t\"Tea;\nthanks\"\nSix by seven?\t42\n";
    let indexed =
        ",completion,prompt,\n0,\"Tea;\nthanks\",\"Tea, or \"\"café\"\"?\",\n1,42,Six by seven?,\n";
    let files: [(&str, Vec<u8>); _] = [
        ("lines.json", jsonl.clone().into()),
        ("windows.JSONL", format!("\u{feff}{ONE}\r\n\r\n  \r\n{TWO}").into()),
        ("joined.jsonl", format!("\u{feff}{ONE}\n\u{feff}{TWO}\n").into()),
        ("powershell.jsonl", utf16(&jsonl)),
        ("array.json", format!("\u{feff} [{ONE},{TWO}]").into()),
        ("pretty.json", jsonl.replace('{', "{\n  ").replace('}', "\n}").into()),
        ("members.jsonl.gz", [gzip(&format!("\u{feff}{ONE}\n")), gzip(TWO)].concat()),
        ("rows.csv.zst", zstd::encode_all(CSV.as_bytes(), 1).unwrap()),
        ("excel.csv", format!("\u{feff}{}", CSV.replace('\n', "\r\n")).into()),
        ("mac.csv", CSV.replace('\n', "\r").into()),
        ("titled.csv", format!("Drinks, sums and more;\n;\n\n{semicolons}\n;\n").into()),
        (
            "preamble.csv",
            format!("\"Odd\" title\nExported,Monday\n{CSV}prompt,completion\n").into(),
        ),
        ("unicode.tsv", utf16(tabs)),
        ("indexed.csv", indexed.into()),
    ];
    let expected = bodies(read_file("rows.jsonl", &jsonl, &[]));
    assert_eq!(expected.len(), 2);
    for (name, bytes) in files {
        assert_eq!(bodies(read_file(name, bytes, &[])), expected, "{name}");
    }
}

#[test]
fn a_data_row_that_looks_like_a_header_stays_a_row() {
    let rows = read_file("rows.csv", ",prompt,completion\n0,a,b\n1,question,answer\n2,c,d\n", &[]);
    assert_eq!(lines(&rows), [Ok(2), Ok(3), Ok(4)]);
}

#[test]
fn reading_goes_on_after_a_bad_row() {
    let jsonl = format!("{{\"prompt\":\"cut\n{ONE}\n\n{{\"prompt\":\"a\"\n{TWO}\n7\n{ONE},\n{TWO}");
    let expected = [Err(1), Ok(2), Err(4), Ok(5), Err(6), Err(7), Ok(8)];
    assert_eq!(lines(&read_file("rows.jsonl", jsonl, &[])), expected);

    let array = format!("[\n{ONE},\n{{\"prompt\":\nNaN}}, null,\n\n{TWO}\n]");
    assert_eq!(lines(&read_file("rows.json", array, &[])), [Ok(2), Err(3), Err(4), Ok(6)]);

    let table = "prompt,completion\r\n\r\n\"a\r\nb\",c\r\na,b,c\r\n\r\nd\r\ne,f";
    assert_eq!(lines(&read_file("rows.csv", table, &[])), [Ok(3), Err(5), Err(7), Ok(8)]);
}

#[test]
fn what_a_lenient_parser_would_change_is_refused() {
    assert_fault("a.jsonl", r#"{"a":[{"b":1,"b":2}]}"#, Some(1), "`b` appears twice");
    assert_fault("a.jsonl", r#"{"a":"\"","b":-9223372036854775809}"#, Some(1), "64 bits");
    assert_fault("a.json", b"[{\n\"prompt\":\n\"caf\xe9\"}]", Some(3), "0xE9 is not valid UTF-8");
    assert_fault("a.csv", b"prompt,completion\na,b\ncaf\xe9,c", Some(3), "not valid UTF-8");
    assert_fault("a.csv", b"prompt,completion,th\xe8me\na,b,c", Some(1), "not valid UTF-8");
    assert_fault("a.csv", "prompt,completion,prompt\na,b,c", Some(1), "two columns");
    assert_fault("a.csv", "prompt,completion\na,\"open\nb,c\n", Some(2), "cell 2 opens a quote");
    assert_fault(
        "a.tsv",
        "prompt\tcompletion\n\"Hi\" she said\tb\n\"A \"\"c\"\"\"\td\n",
        Some(2),
        "cell 1 opens a quote",
    );
    assert_fault("a.csv", "a,b;c\n1,2;3\n", Some(1), "could separate");
}

#[test]
fn large_numbers_that_are_exact_or_not_integers_pass() {
    let folder =
        folder(&[("a.json", br#"{"a":18446744073709551615,"b":1e30,"c":"99999999999999999999"}"#)]);
    let record = records(folder.path().to_str().unwrap()).unwrap().next().unwrap().unwrap();
    assert_eq!(
        (record.fields["a"].as_u64(), record.fields["b"].as_f64()),
        (Some(u64::MAX), Some(1e30))
    );
}

#[test]
fn broken_files_name_their_cause() {
    assert_fault("a.json", format!("[{ONE},\n{TWO}"), Some(2), "no closing `]`");
    assert_fault("a.json", format!("[{ONE}\n{TWO}]"), Some(2), "missing comma");
    assert_fault("a.json", format!("[{ONE}]\n[{TWO}]"), Some(2), "more follows");
    assert_fault("a.jsonl", "{'prompt': 'a'}", Some(1), "json.dumps");
    assert_fault("a.csv", "messages\n\"[{'role': 'user'}]\"", Some(2), "json.dumps");
    assert_fault("a.jsonl", gzip(ONE), Some(1), ".gz");
    assert_fault("a.jsonl.gz", &gzip(ONE)[..30], Some(1), "cannot decompress");
    assert_fault("a.parquet", "version 1\noid sha256:0\n", None, "Git LFS");
    assert_fault("a.csv", "prompt,completion\n", None, "no rows");
    assert_fault("a.xlsx", "PK", None, "cannot read this as a workbook");
    assert_fault("a.feather", "FEA1", None, "cannot read this as Arrow");
    assert_fault("a.docx", "PK", None, ".csv");
}

#[test]
fn limits_are_enforced() {
    let nested =
        |depth| format!("{{\"text\":\"a\",\"b\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert!(read_file("a.json", nested(MAX_NESTING - 1), &[])[0].is_ok());
    assert_fault("a.json", nested(MAX_NESTING), Some(1), "nest deeper");
    let long = "a".repeat(MAX_ROW_BYTES + (1 << 16));
    assert_fault(
        "a.jsonl",
        format!("{ONE}\n{{\"text\":\"{long}\"}}"),
        Some(2),
        "larger than the limit",
    );
    assert_fault("a.csv", format!("text\n\"{long}"), Some(2), "larger than the limit");
    let blank = zstd::encode_all(long.replace('a', " ").as_bytes(), 1).unwrap();
    assert_fault("a.jsonl.zst", blank, Some(1), "expands beyond");
}

#[test]
fn shards_are_read_in_order_and_a_bad_one_does_not_hide_the_rest() {
    let shards = folder(&[
        ("more/part-2.csv", CSV.as_bytes()),
        ("a-1.jsonl.gz", b"not gzip"),
        ("a-0.jsonl", TWO.as_bytes()),
        ("b.arrow", b""),
        ("README.md", b"# Rows"),
        ("dataset_info.json", b"{}"),
        (".cache/old.jsonl", ONE.as_bytes()),
    ]);
    assert_eq!(
        Vec::from_iter(read_path(shards.path(), &[]).iter().map(Result::is_ok)),
        [true, false, false, true, true]
    );
    assert_eq!(bodies(read_path(&shards.path().join("a-*.jsonl"), &[])).len(), 1);
    assert!(read_path(&shards.path().join("c*"), &[])[0].is_err());
}

#[test]
fn a_folder_that_is_not_one_dataset_is_refused() {
    let cause = |names: [&str; 2]| {
        let folder = folder(&names.map(|name| (name, ONE.as_bytes())));
        read_path(folder.path(), &[]).remove(0).err().map(|problem| problem.message)
    };
    assert!(cause(["train-0.jsonl", "test-0.jsonl"]).unwrap().contains("several splits"));
    assert!(cause(["train/0.jsonl", "dev/0.jsonl"]).unwrap().contains("several splits"));
    assert!(cause(["rows.json", "rows.jsonl"]).unwrap().contains("saved twice"));
    assert_eq!(cause(["test/train-0.jsonl", "test/more.jsonl"]), None);
}

#[test]
fn parquet_padding_neither_merges_schemas_nor_invents_arguments() {
    let with_picture = read_file("calls.parquet", PARQUET, &[]).remove(0).unwrap_err();
    assert!(with_picture.message.contains("only text"), "{with_picture}");
    let rows = read_file("calls.parquet", PARQUET, &["--ignore thumbnail"]);
    assert_eq!(lines(&rows), [Ok(1), Ok(2), Ok(3)]);
    let fields = &rows[0].as_ref().unwrap().fields;
    assert_eq!(
        (fields["weight"].as_f64(), fields["saved"].as_str()),
        (Some(0.1), Some("2020-02-29"))
    );
    assert_eq!(
        bodies(rows),
        bodies(read_file("calls.jsonl", include_str!("fixtures/calls.jsonl"), &[]))
    );
    assert!(read_file("calls.parquet", PARQUET, &["text=thumbnail"])[0].is_err());
}

#[test]
fn damaged_parquet_is_a_problem_and_no_panic() {
    let is_refused = |&at: &usize| {
        let mut bytes = PARQUET.to_vec();
        bytes[at] ^= 0x06;
        read_file("calls.parquet", bytes, &["--ignore thumbnail"]).iter().any(Result::is_err)
    };
    assert!((0..PARQUET.len()).step_by(13).filter(is_refused).count() > 20);
}
