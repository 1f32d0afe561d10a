//! Turns collections into evaluation sets, with no query or group in two places.

use std::collections::{BTreeMap, HashMap, HashSet};

use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{Search, document};
use datapalate_tasks::{Rng, Row, TaskFiles, normalised, rng};
use rand::seq::SliceRandom;

use super::collection::{Collection, Query};
use crate::splitting::refuse_too_few;
use crate::{Request, SetOptions};

/// One in this many of a set's groups goes to feedback.
const FEEDBACK_EVERY: usize = 5;
/// The share of the groups that is evaluated on, when the pool holds the same queries.
const HELD_OUT_SHARE: f64 = 0.4;

/// What the evaluation sets use, and the pool therefore must not.
#[derive(Default)]
pub struct Reserved {
    /// Normalised.
    pub queries: HashSet<String>,
    /// The answers of the queries that were taken out of the pool's own file.
    pub answers: HashSet<String>,
}

pub struct Sets<'a> {
    pub request: &'a Request,
    pub options: &'a SetOptions,
    /// The pool's queries, normalised.
    pub in_pool: HashSet<String>,
    pub rows: TaskFiles,
    pub reserved: Reserved,
    pub notes: Vec<String>,
}

/// A query, with the number of its group. The numbers are in random order.
type Grouped<'a> = (usize, &'a Query);

impl Sets<'_> {
    /// Adds a set with at most `most` queries, to feedback and target or else to hidden.
    pub fn add(&mut self, set: &Collection, is_hidden: bool, most: usize) -> Result<(), Error> {
        let name = &set.name;
        let rng = &mut rng(&format!("set {name}"), &[self.request.spec.data.seed]);
        let mut queries = grouped(self.fresh_queries(set)?, rng);

        let shared = queries.iter().filter(|(_, q)| self.in_pool.contains(&normalised(&q.text)));
        if 2 * shared.count() > queries.len() {
            let (groups, given) = (queries.iter().map(|(n, _)| n + 1).max(), queries.len());
            let kept = (HELD_OUT_SHARE * groups.unwrap_or(0) as f64).ceil() as usize;
            queries.retain(|(group, _)| *group < kept);
            let answers =
                queries.iter().flat_map(|(_, query)| set.graded(query, |grade| grade > 0));
            self.reserved.answers.extend(answers.cloned());
            self.reserved.queries.extend(queries.iter().map(|(_, query)| normalised(&query.text)));
            self.notes.push(format!(
                "The pool holds the queries of `{name}` too, so {} of the {given} are held out of \
                 it, with their answers",
                queries.len()
            ));
        }

        let held_out = queries.clone();
        queries.shuffle(rng);
        queries.truncate(most);
        queries.sort_by_key(|(group, _)| *group);
        if queries.len() < held_out.len() {
            let flag = if is_hidden { "--hidden-rows" } else { "--eval-rows" };
            let (used, all) = (queries.len(), held_out.len());
            self.notes
                .push(format!("{used} of {all} queries of `{name}` are used; {flag} takes more"));
        }
        self.reserved.queries.extend(queries.iter().map(|(_, query)| normalised(&query.text)));
        self.add_documents(set, &queries, &held_out, rng);
        self.add_items(set, &queries, is_hidden)
    }

    /// Those that no earlier set asks.
    fn fresh_queries<'c>(&mut self, set: &'c Collection) -> Result<Vec<&'c Query>, Error> {
        let is_fresh = |query: &&Query| !self.reserved.queries.contains(&normalised(&query.text));
        let (name, fresh) = (&set.name, Vec::from_iter(set.queries.iter().filter(is_fresh)));
        if fresh.is_empty() {
            return Err(Error::Input(format!(
                "`{name}` has no query that an earlier set does not have; give other queries"
            )));
        }
        let repeated = set.queries.len() - fresh.len();
        let note =
            format!("{repeated} queries of `{name}` are in an earlier set, and are not used");
        self.notes.extend((repeated > 0).then_some(note));
        Ok(fresh)
    }

    /// Under a limit: all that are judged for the queries used, then for the unused, then any.
    fn add_documents(
        &mut self,
        set: &Collection,
        used: &[Grouped],
        all: &[Grouped],
        rng: &mut Rng,
    ) {
        let judged = |queries: &[Grouped]| -> HashSet<String> {
            queries.iter().flat_map(|(_, query)| query.qrels.keys().cloned()).collect()
        };
        let (needed, near) = (judged(used), judged(all));
        let mut documents: Vec<(&String, &String)> = set.documents.iter().collect();
        documents.shuffle(rng);
        documents.sort_by_key(|(id, _)| (!needed.contains(*id), !near.contains(*id)));
        let fewest = documents.iter().filter(|(id, _)| needed.contains(*id)).count();
        documents.truncate(self.options.documents.unwrap_or(usize::MAX).max(fewest));
        documents.sort();
        if documents.len() < set.documents.len() {
            self.notes.push(format!(
                "`{}` keeps {} of its {} documents, so its scores are higher than on the whole",
                set.name,
                documents.len(),
                set.documents.len()
            ));
        }
        let row = |(id, text): (&String, &String)| document(id.clone(), &set.name, text.clone());
        self.rows.documents.extend(documents.into_iter().map(row));
    }

    fn add_items(
        &mut self,
        set: &Collection,
        used: &[Grouped],
        is_hidden: bool,
    ) -> Result<(), Error> {
        let name = &set.name;
        let ignores_own_id = self.options.ignore_identical_ids.contains(name);
        let has_own_id = |query: &Query| set.documents.contains_key(&query.id);

        let groups: Vec<&[Grouped]> = used.chunk_by(|a, b| a.0 == b.0).collect();
        // An interval needs two groups.
        let for_feedback = (groups.len() / FEEDBACK_EVERY).max(2);
        let mut splits: BTreeMap<&str, Vec<Row>> = BTreeMap::new();
        for (place, group) in groups.iter().enumerate() {
            let item = |(_, query): &Grouped| {
                let own_id = (ignores_own_id && has_own_id(query)).then(|| query.id.clone());
                let (text, qrels) = (query.text.clone(), query.qrels.clone());
                let search = Search { query: text, qrels, excluded: Vec::from_iter(own_id) };
                let label = (group.len() > 1).then(|| format!("{name}-g{}", place + 1));
                search.into_row(Some(query.id.clone()), name, label)
            };
            let split = match (is_hidden, place < for_feedback) {
                (true, _) => "hidden",
                (false, true) => "feedback",
                (false, false) => "target",
            };
            splits.entry(split).or_default().extend(group.iter().map(item));
        }

        let TaskFiles { feedback, target, hidden, .. } = &mut self.rows;
        let filled = match is_hidden {
            true => vec![("hidden", hidden)],
            false => vec![("feedback", feedback), ("target", target)],
        };
        filled.into_iter().try_for_each(|(split, rows)| {
            let queries = splits.remove(split).unwrap_or_default();
            refuse_too_few(&format!("set `{name}` in the {split}"), &queries)?;
            rows.extend(queries);
            Ok(())
        })
    }
}

/// Queries are of one group if they have the same text, or else the same named group or, lacking
/// one, the same first relevant document.
fn grouped<'a>(queries: Vec<&'a Query>, rng: &mut Rng) -> Vec<Grouped<'a>> {
    let (mut by_text, mut by_source) = (HashMap::new(), HashMap::new());
    let mut number = |query: &'a Query| {
        let answer = query.qrels.iter().find(|(_, grade)| **grade > 0).map(|(id, _)| id);
        let source = match (&query.group, answer) {
            (Some(group), _) => ("group", group),
            (None, Some(answer)) => ("answer", answer),
            (None, None) => ("query", &query.id),
        };
        let fresh = by_source.len();
        let text = by_text.entry(normalised(&query.text));
        *text.or_insert_with(|| *by_source.entry(source).or_insert(fresh))
    };
    let numbered: Vec<Grouped> = queries.into_iter().map(|query| (number(query), query)).collect();
    let mut order: Vec<usize> = (0..by_source.len()).collect();
    order.shuffle(rng);
    numbered.into_iter().map(|(group, query)| (order[group], query)).collect()
}
