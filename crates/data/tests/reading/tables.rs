use datapalate_data::Body;

use crate::labelled::{outcomes, read_labelled, refusal};
use crate::{bodies, folder, read_file, read_path};

const QUIZ: &str = "Coldest?,ice,tea,soup,ice,A\nHottest?,snow,steam,milk,hail,B\n";

#[test]
fn a_table_without_a_header_is_refused_with_the_remedy() {
    for (name, text) in [
        ("a.csv", QUIZ),
        ("a.tsv", "positive\tSweet, ripe figs\nnegative\tHard, green plums\n"),
        ("a.csv", "Hard plums,odd\nRipe figs,positive\nSoft pears,positive\n"),
        ("Messages", "calm\tSee you at noon\n"),
        ("a.txt", "calm\tSee you at noon\n"),
    ] {
        for rows in [read_file(name, text, &[]), read_labelled(name, text)] {
            assert!(rows.len() == 1 && refusal(rows).contains("header"), "{text}");
        }
    }
}

#[test]
fn columns_named_by_number_keep_the_first_row() {
    let read = |name, text: &str| outcomes(read_file(name, text, &["label=1", "text=2"]));
    let tabs = "positive\tSweet, ripe figs\nnegative\tHard, green plums\n";
    for name in ["a.tsv", "a.txt", "Messages"] {
        assert_eq!(
            read(name, tabs),
            ["Sweet, ripe figs > positive", "Hard, green plums > negative"]
        );
    }
    assert_eq!(
        read("a.csv", "1;Figs, ripe\n2;Plums\n1;2\n"),
        ["Figs, ripe > 1", "Plums > 2", "2 > 1"]
    );
    let news = "\"3\",\"Figs\",\"They are ripe, at last\"\n";
    assert!(refusal(read_file("a.csv", news, &["label=1", "text=2"])).contains("text_pair=3"));

    let quiz = bodies(read_file("a.csv", QUIZ, &["prompt=1", "options=2-5", "answer=6"]));
    assert_eq!(quiz, bodies(read_file("a.csv", format!("question,A,B,C,D,answer\n{QUIZ}"), &[])));
}

#[test]
fn a_header_does_not_become_a_row() {
    let named = read_file("a.csv", "label,body\n1,Figs\n", &["label=1", "text=2"]);
    assert!(refusal(named).contains("looks like a header"));
    let by_pandas = read_file("a.csv", "0,1,2\n9,sweet,Figs\n", &["label=1", "text=2"]);
    assert_eq!(outcomes(by_pandas), ["Figs > sweet"]);
}

#[test]
fn queries_under_ids_need_no_header() {
    let queries = bodies(read_file("queries.tsv", "Q01\tFig trees\nQ02\tPlums, dried\n", &[]));
    assert_eq!(queries, ["Fig trees", "Plums, dried"].map(|text| Body::Query(text.into())));
    assert!(refusal(read_file("queries.tsv", "key\tname\nQ02\tPlums\n", &[])).contains("header"));
}

#[test]
fn stray_quotes_swallow_no_rows() {
    let read = |rows: &str| read_labelled("a.tsv", format!("text\tlabel\n{rows}"));
    assert!(refusal(read("\"Open\ta\nPlain\tb\nA 5\"\tc\n")).contains("line 2: a quote"));
    assert!(refusal(read("\"Open\ta\nPlain\tb\n")).contains("quote"));
    assert_eq!(
        outcomes(read("\"Hi,\" I said\ta\n\"Open\tb\nA 5\"\tc\n\"Whole\"\td\n")),
        ["\"Hi,\" I said > a", "\"Open > b", "A 5\" > c", "\"Whole\" > d"]
    );
    let code = read_labelled("a.tsv", "label\ttext\na\t\"if x:\n\ty()\"\n");
    assert_eq!(outcomes(code), ["if x:\n\ty() > a"]);
}

#[test]
fn fasttext_lines_are_texts_with_labels() {
    let lines = "__label__sweet Ripe  figs\r\n\nGreen plums\t__label__sour\n";
    assert_eq!(
        outcomes(read_labelled("fruit.train", lines)),
        ["Ripe  figs > sweet", "Green plums > sour"]
    );
    assert!(refusal(read_labelled("a.txt", "__label__a __label__b Figs")).contains("multi-label"));
    assert!(refusal(read_labelled("a.txt", "__label__a Figs\nPlums")).contains("line 2"));
    assert!(refusal(read_labelled("a.csv", "__label__a , Figs")).contains("fastText"));
    let with_notes = folder(&[("a.csv", b"text\nFigs"), ("notes.txt", b"Picked in May")]);
    assert_eq!(bodies(read_path(with_notes.path(), &[])).len(), 1);
}
