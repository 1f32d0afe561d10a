//! Seeded property tests of the parsers that are ours.

use datapalate_data::{ColumnMap, Record, Row, paper_tool_json, records};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::tool_calls::{read_tool, tool};
use crate::{chat, folder, read_file};

/// Text full of what the parsers look for.
fn text() -> impl Strategy<Value = String> + Clone {
    let pieces = "a|é|7| |\n|\t|\"|\\|,|;|:|{|}|[|]|99999999999999999999|<tool_call>|</tool_call>|<tools>|<think>";
    vec(select(Vec::from_iter(pieces.split('|'))), 0..8).prop_map(|pieces| pieces.concat())
}

fn object(
    keys: impl Strategy<Value = String> + Clone + 'static,
) -> impl Strategy<Value = Map<String, Value>> {
    let words = select(vec!["user", "assistant", "tool", "tool_call", "object", "ATIF-v1.6"]);
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
        words.prop_map(Value::from),
    ];
    let inner_keys = keys.clone();
    let value = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((inner_keys.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    vec((keys, value), 0..6).prop_map(Map::from_iter)
}

fn known_key() -> impl Strategy<Value = String> + Clone {
    let keys = "messages role content type text tools name parameters properties required tool_calls arguments \
                prompt completion answers history options answer id question function ground_truth positive \
                schema_version steps gold_bfcl contents parts request response output input choices weight labels \
                functionCall toolResult summary";
    select(Vec::from_iter(keys.split(' '))).prop_map(String::from)
}

fn type_name() -> impl Strategy<Value = String> {
    let pieces = [
        "List[",
        "Union[",
        "Optional[",
        "]",
        "[]",
        ", ",
        " | ",
        "int",
        "float",
        "None",
        "optional",
        "é",
    ];
    vec(select(pieces.to_vec()), 0..8).prop_map(|pieces| pieces.concat())
}

fn read_records(name: &str, bytes: &[u8]) -> Vec<(usize, Map<String, Value>)> {
    let folder = folder(&[(name, bytes)]);
    let records = records(folder.path().to_str().unwrap()).unwrap();
    records.map(|record| record.map(|record| (record.line, record.fields)).unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_rows_come_back_with_their_lines(
        rows in vec((object(text()), any::<bool>(), select(vec!["\n", "\r\n", "\n\n ", ""])), 0..5),
        as_array: bool,
    ) {
        let mut file = String::from(if as_array { "[" } else { "" });
        let mut expected = Vec::new();
        for (row, pretty, gap) in rows {
            file += if as_array && !expected.is_empty() { "," } else { "" };
            file += gap;
            let line = file.matches('\n').count() + 1;
            file += &if pretty { format!("{:#}", json!(row)) } else { json!(row).to_string() };
            expected.push((line, row));
        }
        file += if as_array { "]" } else { "" };
        prop_assert_eq!(read_records("rows.json", file.as_bytes()), expected);
    }

    #[test]
    fn table_cells_come_back_whatever_the_separator(
        rows in vec((text(), text()), 0..5),
        delimiter in select(b",;\t|".to_vec()),
        terminator in select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n')]),
        quoting in select(vec![csv::QuoteStyle::Always, csv::QuoteStyle::Necessary]),
    ) {
        let mut builder = csv::WriterBuilder::new();
        let mut writer = builder.delimiter(delimiter).terminator(terminator).quote_style(quoting).from_writer(Vec::new());
        writer.write_record(["prompt", "completion"]).unwrap();
        let (mut line, mut expected) = (2, Vec::new());
        // Tabs and line breaks in one cell may look like rows between stray quotes, which are refused.
        let is_clear = |cell: &String| delimiter != b'\t' || !(cell.contains('\t') && cell.contains('\n'));
        for (prompt, completion) in rows.into_iter().filter(|(a, b)| is_clear(a) && is_clear(b)) {
            writer.write_record([&prompt, &completion]).unwrap();
            let both = format!("{prompt}{completion}");
            if !both.trim().is_empty() {
                let fields = [("prompt".into(), prompt.into()), ("completion".into(), completion.into())];
                expected.push((line, Map::from_iter(fields)));
            }
            line += both.matches('\n').count() + 1;
        }
        prop_assert_eq!(read_records("rows.csv", &writer.into_inner().unwrap()), expected);
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_place(
        pieces in vec(text(), 0..6),
        name in select(vec!["a.json", "a.csv", "a.qrels"]),
    ) {
        for problem in read_file(name, pieces.concat(), &[]).into_iter().filter_map(Result::err) {
            prop_assert!(problem.line.is_some() || problem.message.contains("no rows"), "{problem}");
        }
    }

    #[test]
    fn any_record_is_read_or_refused_with_its_place(records in vec(object(known_key()), 8)) {
        for fields in records {
            let row = Row::from_record(Record { file: "a".into(), line: 3, fields }, &ColumnMap::default());
            prop_assert_eq!(row.map_or_else(|problem| problem.line, |row| Some(row.line)), Some(3));
        }
    }

    #[test]
    fn a_tool_survives_the_papers_form(parameters in vec((known_key(), type_name(), type_name(), text()), 0..4)) {
        let schemas = parameters.into_iter().map(|(name, kind, inner, description)| {
            (name, json!({"type": kind, "description": description, "properties": {"a": {"type": inner}}}))
        });
        let tool = tool(schemas.collect());
        prop_assert_eq!(read_tool(paper_tool_json(&tool)), tool);
    }

    #[test]
    fn tagged_calls_come_back_whatever_their_arguments_hold(arguments in vec(object(text()), 1..3)) {
        let calls = Vec::from_iter(arguments.iter().map(|arguments| json!({"name": "f", "arguments": arguments})));
        let content = String::from_iter(calls.iter().map(|call| format!("<tool_call>\n{call}\n</tool_call>\n")));
        let read = chat(&json!({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": content}]}), &[]);
        prop_assert_eq!(json!(read.messages[1].calls), json!(calls));
    }
}
