//! The pool's passages, and which of them each probe draws on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use datapalate_data::{Body, Passage, Problem};
use datapalate_records::Error;
use datapalate_tasks::kinds::knowledge::{Knowledge, folded};
use datapalate_tasks::{Kind, Row, UNCATEGORISED};

use super::documents::{self, Documents};
use crate::grouping::Grouping;
use crate::intake::{Candidate, Intake};
use crate::{Request, Source};

/// Columns by which a probe often names its passage, the likeliest first.
const LINK_COLUMNS: [&str; 12] = [
    "passage_id",
    "context_id",
    "source_id",
    "document_id",
    "doc_id",
    "passage",
    "context",
    "file",
    "source",
    // In the paper a passage's id, but elsewhere a question's.
    "qid",
    "title",
    "question",
];
/// Fewer sources than this are too few to draw an interval from.
const FEWEST_GROUPS: usize = 10;

#[derive(Default)]
pub struct Pool {
    pub rows: Vec<Row>,
    /// All that a probe may call a passage, folded, with the places of the passages so called.
    named: HashMap<String, Vec<usize>>,
    /// By id.
    places: HashMap<String, usize>,
}

impl Pool {
    pub fn read(
        request: &Request,
        intake: &mut Intake,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (mut pool, mut row_sources) = (Self::default(), Vec::new());
        let probes: Vec<&String> = request.eval.iter().chain(&request.hidden).collect();
        for source in &request.pool {
            let Some(Documents { files, others }) = Documents::find(source, &probes)? else {
                row_sources.push(source.clone());
                continue;
            };
            let before = pool.rows.len();
            // With several sources, the folders' names keep ids apart.
            let root = if request.pool.len() == 1 { source } else { "" };
            files.iter().try_for_each(|file| pool.add_document(file, Path::new(root)))?;
            let layouts =
                BTreeMap::from([("passages of documents".into(), pool.rows.len() - before)]);
            intake.sources.push(Source { layouts, ..Source::new("pool", source) });
            if others > 0 {
                notes.push(format!(
                    "{others} files in {source} are not text or Markdown, and are not read"
                ));
            }
        }
        for Candidate { row, read, .. } in
            intake.read(&Knowledge, "pool", &row_sources, &request.map)?
        {
            let question = match &read.body {
                Body::Chat { conversation, .. } => conversation.messages.first(),
                _ => None,
            };
            let names = Vec::from_iter(question.map(|message| message.content.as_str()));
            pool.add(row, &names).map_err(|problem| refused(problem.at(&read.file, read.line)))?;
        }
        if pool.rows.is_empty() && !request.pool.is_empty() {
            return Err(Error::Input("the files of --pool hold no text; name others".into()));
        }
        Ok(pool)
    }

    fn add_document(&mut self, file: &Path, root: &Path) -> Result<(), Error> {
        let within = file.strip_prefix(root).ok().filter(|path| !path.as_os_str().is_empty());
        let whole = file.to_string_lossy();
        let path = within.map_or(whole.clone(), Path::to_string_lossy);
        let [name, stem] = [file.file_name(), file.file_stem()]
            .map(|part| part.unwrap_or_default().to_string_lossy());
        for (passage, number) in documents::passages(file)?.into_iter().zip(1..) {
            let (id, category) = (Some(format!("{path}#{number}")), UNCATEGORISED.into());
            self.add(
                Row { id, category, group: None, body: Body::Text(passage) },
                &[&whole, &path, &name, &stem],
            )
            .map_err(|problem| refused(Problem::in_file(&whole, problem.message)))?;
        }
        Ok(())
    }

    /// A passage that comes twice is kept once.
    fn add(&mut self, row: Row, other_names: &[&str]) -> Result<(), Problem> {
        let id = row.id.clone().unwrap_or_default();
        let place = *self.places.entry(id.clone()).or_insert(self.rows.len());
        if self.rows.get(place).is_some_and(|earlier| earlier.body != row.body) {
            let message =
                format!("another passage has the id `{id:.60}` too; give each an id of its own");
            return Err(Problem::in_field("id", message));
        }
        if let Body::Text(Passage { title, text }) = &row.body {
            let names = [id.as_str(), title, text].into_iter().chain(other_names.iter().copied());
            for name in names.map(folded).filter(|name| !name.is_empty()) {
                self.named.entry(name).or_default().push(place);
            }
        }
        if place == self.rows.len() {
            self.rows.push(Row { group: None, ..row });
        }
        Ok(())
    }
}

fn refused(problem: Problem) -> Error {
    datapalate_tasks::Error::from(problem).into()
}

/// What a column of the probes says of their passages.
pub struct Links {
    pub column: String,
    /// For each question that has a passage, what the column calls it.
    names: HashMap<String, BTreeSet<String>>,
}

impl Links {
    /// The column that names a passage in most probes, if that is over half of them.
    pub fn find(pool: &Pool, probes: &[Candidate], group: Option<&str>) -> Option<Self> {
        let by = |column: &str| {
            let (mut names, mut linked) = (HashMap::<_, BTreeSet<_>>::new(), 0);
            for probe in probes {
                let name = Grouping::Named(column).sources(probe).pop().map(|name| folded(&name));
                if let Some(name) = name.filter(|name| pool.named.contains_key(name)) {
                    names.entry(Knowledge.request(&probe.row)).or_default().insert(name);
                    linked += 1;
                }
            }
            (linked, Self { column: column.into(), names })
        };
        let columns = group.into_iter().chain(LINK_COLUMNS).map(by);
        let (linked, links) = columns.min_by_key(|(linked, _)| probes.len() - linked)?;
        (2 * linked > probes.len()).then_some(links)
    }

    /// Refuses a probe without a passage, which no dataset could teach.
    pub fn check(&self, probe: &Row) -> Result<(), String> {
        match self.names.contains_key(&Knowledge.request(probe)) {
            true => Ok(()),
            false => Err(format!("its `{}` names no passage of the pool", self.column)),
        }
    }

    /// The column, if it has enough values to group the probes by.
    pub fn grouping(&self) -> Option<String> {
        let values: HashSet<&String> = self.names.values().flatten().collect();
        (values.len() >= FEWEST_GROUPS).then(|| self.column.clone())
    }

    /// The passages of these probes, in the pool's order.
    pub fn sources<'r>(&self, pool: &Pool, probes: impl Iterator<Item = &'r Row>) -> Vec<Row> {
        let names: HashSet<&String> = probes
            .filter_map(|probe| self.names.get(&Knowledge.request(probe)))
            .flatten()
            .collect();
        let places: BTreeSet<&usize> =
            names.into_iter().filter_map(|name| pool.named.get(name)).flatten().collect();
        places.into_iter().map(|place| pool.rows[*place].clone()).collect()
    }
}
