//! Multiple-choice questions, whose answer may be an index, a letter or an option's text.

use super::{Layout, chat};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Choice, Problem};

const LETTERS: [&str; 10] = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J"];

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Index,
    Letter,
    Text,
}

#[derive(Default)]
struct Options {
    texts: Vec<String>,
    /// The row's own letters or numbers for them. Empty if it has none.
    labels: Vec<String>,
    /// The number by which an answer names the first.
    first: usize,
}

struct Answer {
    index: usize,
    /// Whether no letter or text says the same, so that it rests on where the file starts counting.
    is_bare_index: bool,
}

pub(super) fn recognises(columns: Columns) -> bool {
    let is_filled = |name| {
        columns.is_mapped(name) || columns.get(name).is_ok_and(|f| f.is_some_and(|f| !f.is_empty()))
    };
    is_filled("options") || is_filled("distractors") || lettered_columns(columns).len() >= 2
}

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let question = chat::prompt_text(columns)?;
    let system =
        chat::system(columns)?.map(|system| system.text()).transpose()?.unwrap_or_default();
    let answers = answer_fields(columns)?;
    if !columns.has("options") && (columns.has("distractors") || columns.is_mapped("distractors")) {
        let right = answers[0].0.filled_text()?;
        let mut options = read_options(columns, columns.require("distractors")?, 1)?.texts;
        // Sorted, so that the answer's place does not give it away.
        options.retain(|option| *option != right);
        options.sort();
        let answer = options.partition_point(|option| *option < right);
        options.insert(answer, right);
        return choice(Choice { system, question, options, answer });
    }
    let options = match lettered_columns(columns) {
        lettered if lettered.len() >= 2 && !columns.has("options") => {
            lettered.iter().for_each(|field| columns.note_taken(field));
            let texts =
                lettered.iter().map(|field| option(columns, field)).collect::<Result<_, _>>()?;
            Options { texts, ..Options::default() }
        }
        _ => read_options(columns, columns.require("options")?, 2)?,
    };
    let options = Options { first: columns.first_option().unwrap_or(0), ..options };
    let Answer { index: answer, is_bare_index } = agreed_answer(&answers, &options)?;
    if is_bare_index {
        columns.note_bare_index(&answers[0].0, answer);
    }
    choice(Choice { system, question, options: options.texts, answer })
}

/// AutoDataBench's `probe_mc`.
pub(super) fn read_probe(columns: Columns, probe: Field) -> Result<(Layout, Body), Problem> {
    let probe = probe.decoded()?;
    let options = read_options(columns, probe.require(&["options"])?, 2)?;
    let answer = find_answer(&probe.require(&["answer_index"])?, Some(Reading::Index), &options)?;
    let question = probe.require(&["stem"])?.filled_text()?;
    choice(Choice { system: String::new(), question, options: options.texts, answer: answer.index })
}

fn choice(choice: Choice) -> Result<(Layout, Body), Problem> {
    if choice.options.len() < 2 {
        return Err(Problem::new(
            "expected at least two different options; add some, or remove the row",
        ));
    }
    Ok((Layout::MultipleChoice, Body::Choice(choice)))
}

fn option(columns: Columns, field: &Field) -> Result<String, Problem> {
    if field.is_blank() {
        columns.doubt(field.problem("this option is blank; fill it in, or remove the row"))?;
    }
    field.text()
}

/// Options in columns of their own: `A`, `B`, …, `option_a`, … or `optionA`, …, as in a spreadsheet.
fn lettered_columns(columns: Columns<'_>) -> Vec<Field<'_>> {
    let is_used = |field: &Field| !columns.claims(&field.path);
    let column = |letter: &&str| {
        ["", "option_", "choice_", "option", "choice"]
            .iter()
            .find_map(|prefix| columns.cell(&format!("{prefix}{letter}")))
    };
    let mut fields: Vec<_> =
        LETTERS.iter().map_while(|letter| column(letter).filter(is_used)).collect();
    while fields.pop_if(|field| field.is_blank()).is_some() {}
    fields
}

fn read_options(columns: Columns, field: Field, at_least: usize) -> Result<Options, Problem> {
    let field = field.decoded()?;
    let texts = |list: Field| {
        list.items("a list")?
            .iter()
            .map(|item| option(columns, item))
            .collect::<Result<Vec<_>, _>>()
    };
    let mut options = Options::default();
    if let (Some(text), Some(label)) = (field.get(&["text"]), field.get(&["label"])) {
        options = Options { texts: texts(text)?, labels: texts(label)?, first: 0 };
    } else if field.value.is_object() {
        for (label, text) in field.members("a list of options")? {
            options.labels.push(label.to_owned());
            options.texts.push(option(columns, &text)?);
        }
    } else {
        for item in field.items("a list of options")? {
            options
                .labels
                .extend(item.get(&["label", "key", "id"]).map(|label| label.text()).transpose()?);
            options.texts.push(option(columns, item.get(&["text"]).as_ref().unwrap_or(&item))?);
        }
    }
    if options.texts.len() < at_least || ![0, options.texts.len()].contains(&options.labels.len()) {
        return Err(field.problem(
            "expected at least two options, with a label for each or for none; add them",
        ));
    }
    Ok(options)
}

/// The columns that give the answer, each with the reading that its name implies. Never empty.
fn answer_fields(columns: Columns<'_>) -> Result<Vec<(Field<'_>, Option<Reading>)>, Problem> {
    let stated = [
        ("answer_index", Some(Reading::Index)),
        ("answer_letter", Some(Reading::Letter)),
        ("answer_text", Some(Reading::Text)),
    ];
    let open = [("answer", None), ("completion", None)];
    if let Some((name, reading)) =
        stated.iter().chain(&open).find(|(name, _)| columns.is_mapped(name))
    {
        return Ok(vec![(columns.require(name)?, *reading)]);
    }
    let mut fields = Vec::new();
    for (name, reading) in stated {
        fields.extend(columns.optional(name)?.map(|field| (field, reading)));
    }
    if fields.is_empty() {
        let field = columns
            .get("answer")?
            .map_or_else(|| columns.get("completion"), |field| Ok(Some(field)))?;
        fields.push((field.ok_or_else(|| columns.missing("answer"))?, None));
    }
    Ok(fields)
}

fn agreed_answer(
    answers: &[(Field, Option<Reading>)],
    options: &Options,
) -> Result<Answer, Problem> {
    let (first, reading) = &answers[0];
    let mut answer = find_answer(first, *reading, options)?;
    for (other, reading) in &answers[1..] {
        let Answer { index, is_bare_index } = find_answer(other, *reading, options)?;
        answer.is_bare_index &= is_bare_index;
        if options.texts[index] != options.texts[answer.index] {
            return Err(other.problem(format!(
                "this and `{}` name different options; correct one",
                first.path
            )));
        }
    }
    Ok(answer)
}

/// The option that `answer` names. Unless its reading is stated, all readings that fit must agree.
fn find_answer(
    answer: &Field,
    stated: Option<Reading>,
    options: &Options,
) -> Result<Answer, Problem> {
    let text = match answer.items("a list").as_deref() {
        Ok([only]) => only.filled_text()?,
        Ok([_, _, ..]) => {
            return Err(answer
                .problem("this lists several right options, and only one can be; remove the row"));
        }
        _ => answer.filled_text()?,
    };
    let is_number = answer.value.is_number() || answer.value[0].is_number();
    let text = text.trim();
    let (count, first) = (options.texts.len(), options.first);
    let letter = text.trim_matches(['(', ')', '.']);
    let by_label = options.labels.iter().position(|label| label.eq_ignore_ascii_case(letter));
    // Ids that are no letters or digits leave the alphabet free to name the options too.
    let alphabet = ('A'..='Z').take(count).filter(|_| options.labels.iter().all(|id| id.len() > 1));
    let by_letter = by_label.or_else(|| {
        alphabet.map(String::from).position(|known| letter.eq_ignore_ascii_case(&known))
    });
    let by_text = options.texts.iter().position(|option| option.trim() == text);
    let number = text.parse::<f64>().ok();
    let by_index =
        number.and_then(|number| (0..count).find(|&index| (first + index) as f64 == number));
    // A JSON number is never an option's text: MMLU's options are often digits, and its answers indices.
    let by_text = by_text.filter(|_| !is_number || stated == Some(Reading::Text));
    // Where the row numbers its own options, as ARC does from 1, a number is one of those labels.
    let by_index = by_index.filter(|_| by_letter.is_none() || stated == Some(Reading::Index));
    let readings =
        [(Reading::Index, by_index), (Reading::Letter, by_letter), (Reading::Text, by_text)];
    let fits = readings
        .into_iter()
        .filter(|(reading, _)| stated.is_none_or(|stated| stated == *reading))
        .filter_map(|(reading, index)| Some((reading, index?)));
    // A list under `gold` is AGIEval's, which counts from 0.
    let is_bare_index = fits.clone().all(|(reading, _)| reading == Reading::Index)
        && !(answer.path == "gold" && answer.value.is_array());
    let mut fits = fits.map(|(_, index)| index);
    let column = &answer.path;
    match fits.next() {
        Some(index) if fits.all(|other| other == index) => Ok(Answer { index, is_bare_index }),
        Some(_) => Err(answer.problem(format!(
            "`{text:.40}` is the text of one option and the index or letter of another; say which with \
             --map answer_text={column}, answer_index={column} or answer_letter={column}"
        ))),
        None if first == 0 && number == Some(count as f64) => Err(answer.problem(format!(
            "{count} is past the last of the {count} options, so the file seems to count from 1; \
             if it does, add --answers-from 1"
        ))),
        None => Err(answer.problem(format!(
            "`{text:.40}` names none of the {count} options; write an index from {first} or a letter, or for \
             an option's text, add --map answer_text={column}"
        ))),
    }
}
