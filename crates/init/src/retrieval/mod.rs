//! Makes a `retrieval` task. Each source of --eval or --hidden is an evaluation set.

mod beir;
mod collection;
mod copies;
mod mteb;
mod published;
mod sets;

use std::collections::HashSet;

use datapalate_data::{Body, Problem, Retrieval as Triplet};
use datapalate_lab::cost::{Cost, Size};
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{Retrieval, document, text, triplet};
use datapalate_tasks::{Checker, Kind, Row, Spec, TaskFiles, corrupt, normalised, rng, subset};

use self::collection::{Collection, Options};
use self::sets::{Reserved, Sets};
use crate::fit::{self, Fit};
use crate::shaping::{FEW_ITEMS, TYPICAL_ROWS, fit_groups, number, typical_dataset};
use crate::{NewTask, Request, SetOptions, Source, folder};

/// AutoDataBench's limit. A query's further negatives are in the corpus alone.
const MOST_NEGATIVES: usize = 20;

pub fn init(mut request: Request) -> Result<NewTask, Error> {
    let options = &std::mem::take(&mut request.sets);
    let (has_pool, data) = (!request.pool.is_empty(), &mut request.spec.data);
    folder::name_files(data, has_pool, request.corrupt.is_some(), !request.hidden.is_empty());
    data.corpus = has_pool.then(|| folder::file_name("corpus"));
    data.documents = Some(folder::file_name("documents"));
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    let (cost, checker) = (Cost::of(&request.spec)?, fit::widest_checker(&request)?);
    let mut fit = Fit::new(&checker, &request);

    let (mut sources, mut notes) = (Vec::new(), Vec::new());
    let mut read = |role, given: &[String]| -> Result<Vec<Collection>, Error> {
        let options =
            Options { is_pool: role == "pool", map: &request.map, group: request.group.as_deref() };
        let one = |source: &String| {
            let fetched = mteb::fetch(source, options.is_pool)?;
            let mut collection =
                Collection::read(fetched.as_ref().map_or(source, |(_, folder)| folder), &options)?;
            sources.push(Source {
                layouts: collection.layouts.clone(),
                unused_columns: collection.unused_columns.clone(),
                left_out: Default::default(),
                ..Source::new(role, source)
            });
            notes.append(&mut collection.notes);
            Ok(collection)
        };
        given.iter().map(one).collect()
    };
    let pools = read("pool", &request.pool)?;
    let (mut eval, mut hidden) = (read("eval", &request.eval)?, read("hidden", &request.hidden)?);
    name_apart(eval.iter_mut().chain(&mut hidden));
    refuse_idle_flags(&request, options, &eval, &hidden)?;

    let in_pool = pools.iter().flat_map(|pool| &pool.queries).map(|query| normalised(&query.text));
    let mut sets = Sets {
        request: &request,
        options,
        in_pool: in_pool.collect(),
        rows: TaskFiles::default(),
        reserved: Reserved::default(),
        notes,
    };
    for (collections, is_hidden, most) in
        [(&eval, false, request.eval_rows), (&hidden, true, request.hidden_rows)]
    {
        collections
            .iter()
            .try_for_each(|set| sets.add(set, is_hidden, most.div_ceil(collections.len())))?;
    }
    let Sets { mut rows, reserved, mut notes, .. } = sets;
    if has_pool {
        add_pool(&pools, &reserved, &mut rows, &mut notes)?;
    }

    let mut spec = request.spec;
    if let Some(share) = request.corrupt {
        let rng = &mut rng("corrupt", &[spec.data.seed]);
        (rows.pool, rows.labels) = corrupt(&Retrieval, &rows.pool, &rows.pool, share, rng);
    }

    if rows.labels.iter().all(|label| label.operators.is_empty()) {
        (rows.labels, spec.data.labels) = (Vec::new(), None);
    }
    fit.note_made("pool", &rows.pool, |_| true)?;
    fit.note_made("corpus", &rows.corpus, |_| true)?;
    for item in rows.feedback.iter().chain(&rows.target).chain(&rows.hidden) {
        let query = document(String::new(), "", Retrieval.request(item));
        let name =
            format!("query `{}` of `{}`", item.id.as_deref().unwrap_or_default(), item.category);
        let length = fit::of_row(&checker, &query).map_err(Error::Input)?;
        fit.note(length, |problem| Problem::in_file(&name, problem.message));
    }
    notes.extend(fit.settle(&mut spec.recipe)?);
    notes.extend(fit_groups(&mut spec, rows.pool.len())?);
    // As many as the pool's own rows have, so that they may be handed in as they are.
    let most = rows.pool.iter().filter_map(triplet).map(|pair| pair.negatives.len()).max();
    spec.budget.negatives_per_row =
        most.map(|most| most.max(spec.budget.negatives_per_row.unwrap_or(1)));
    spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    let items = rows.feedback.len() + rows.target.len();
    let note = format!("With {items} evaluation items, only very large differences will show");
    notes.extend((items < FEW_ITEMS).then_some(note));

    let trial_rows = match rows.pool.len() {
        0 => TYPICAL_ROWS,
        pool => spec.budget.rows_per_dataset.unwrap_or(pool).min(pool),
    };
    let trial_seconds = trial_seconds(&Checker::new(&spec)?, &cost, &spec, &rows, trial_rows)?;
    folder::write(&request.folder, &spec, &Retrieval, &rows, &[])?;
    Ok(NewTask {
        sources,
        grouped_by: Some(match request.group {
            Some(column) => format!("the column `{column}`"),
            None => "article or relevant document".into(),
        }),
        notes,
        trial_rows,
        trial_seconds: Some(trial_seconds),
        ..NewTask::of(request.folder, spec, &rows)
    })
}

fn name_apart<'a>(sets: impl Iterator<Item = &'a mut Collection>) {
    let mut taken = HashSet::new();
    for set in sets {
        let numbered = (2..).map(|number| format!("{}-{number}", set.name));
        let free = [set.name.clone()].into_iter().chain(numbered).find(|n| taken.insert(n.clone()));
        set.name = free.unwrap_or_default();
    }
}

fn refuse_idle_flags(
    request: &Request,
    options: &SetOptions,
    eval: &[Collection],
    hidden: &[Collection],
) -> Result<(), Error> {
    let names: Vec<&str> = eval.iter().chain(hidden).map(|set| set.name.as_str()).collect();
    if let Some(name) = options.ignore_identical_ids.iter().find(|n| !names.contains(&n.as_str())) {
        let sets = names.join(", ");
        return Err(Error::Input(format!("--ignore-identical-ids {name}: the sets are {sets}")));
    }
    match &request.group {
        Some(column) if eval.iter().flat_map(|set| &set.queries).all(|q| q.group.is_none()) => {
            Err(Error::Input(format!("--group {column}: no evaluation query has such a column")))
        }
        _ => Ok(()),
    }
}

/// One row for each query and answer that evaluation does not use, and a corpus to go with them.
fn add_pool(
    pools: &[Collection],
    reserved: &Reserved,
    rows: &mut TaskFiles,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let (mut texts, mut leaking) = (Vec::new(), 0);
    for pool in pools {
        texts.extend(
            pool.documents.values().filter(|_| pool.has_corpus).map(|text| (text, &pool.name)),
        );
        for query in &pool.queries {
            let is_asked = reserved.queries.contains(&normalised(&query.text));
            let rejected = pool.graded(query, |grade| grade <= 0);
            for positive in pool.graded(query, |grade| grade > 0) {
                if is_asked || reserved.answers.contains(positive) {
                    leaking += 1;
                    continue;
                }
                texts.extend(
                    [&positive].into_iter().chain(&rejected).map(|text| (*text, &pool.name)),
                );
                let usable = rejected.iter().filter(|text| !reserved.answers.contains(**text));
                let body = Body::Retrieval(Triplet {
                    query: query.text.clone(),
                    positive: positive.clone(),
                    other_positives: Vec::new(),
                    negatives: usable.take(MOST_NEGATIVES).map(|text| (*text).clone()).collect(),
                });
                let category = query.category.as_ref().unwrap_or(&pool.name).clone();
                rows.pool.push(Row { id: None, category, group: None, body });
            }
        }
    }
    if rows.pool.is_empty() {
        return Err(Error::Input(
            "every row of the pool shares a query or an answer with an evaluation set; give a \
             pool of other rows"
                .into(),
        ));
    }
    let note =
        format!("{leaking} rows of the pool are held out or evaluated on, and are not in it");
    notes.extend((leaking > 0).then_some(note));
    number(&mut rows.pool, "pool");

    let mut seen = HashSet::new();
    texts.retain(|(text, _)| !reserved.answers.contains(*text) && seen.insert(*text));
    let numbered = |((text, source), n): ((&String, &String), usize)| {
        document(format!("doc-{n:04}"), source, text.clone())
    };
    rows.corpus = texts.into_iter().zip(1..).map(numbered).collect();
    notes.push(format!(
        "The corpus in which agents look for negatives has {} documents",
        rows.corpus.len()
    ));
    Ok(())
}

/// Training on `count` rows, and then scoring every split.
fn trial_seconds(
    checker: &Checker,
    cost: &Cost,
    spec: &Spec,
    rows: &TaskFiles,
    count: usize,
) -> Result<f64, Error> {
    let sample = subset(&rows.documents, TYPICAL_ROWS, &mut rng("typical", &[]));
    let mut sampled = 0;
    for document in &sample {
        let rendered = checker.renderer.document(text(document))?;
        sampled += rendered.examples.iter().map(|example| example.tokens.len()).sum::<usize>();
    }
    let tokens_of = |documents: usize| documents * sampled / sample.len().max(1);

    let mut training = match rows.pool.as_slice() {
        [] => Size { tokens: tokens_of(count), ..Size::default() },
        pool => typical_dataset(checker, pool, count)?,
    };
    if rows.pool.iter().filter_map(triplet).all(|pair| pair.negatives.is_empty()) {
        training.tokens += tokens_of(count);
    }
    let mut seconds = cost.training(training);
    for items in [&rows.feedback, &rows.target, &rows.hidden] {
        let question = |item| Retrieval.question(&checker.renderer, item, &spec.scoring);
        let mut size =
            Size::of_questions(&items.iter().map(question).collect::<Result<Vec<_>, _>>()?);
        let sets: HashSet<&String> = items.iter().map(|item| &item.category).collect();
        size.tokens +=
            tokens_of(rows.documents.iter().filter(|d| sets.contains(&d.category)).count());
        seconds += cost.evaluation(size, true, true);
    }
    Ok(seconds)
}
