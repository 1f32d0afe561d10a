//! A prefix that sequences share is computed once, and that changes no bit.

use super::super::batch::{Batch, by_prefix};
use super::{FAMILIES, outcome, set_up, steps};
use crate::{CacheSettings, Decoding, Engine, Example, Job, Objective, Options, Request, Stops};

/// Prompts that are equal, open one another or part ways, with options that do the same.
pub fn questions() -> Vec<Options> {
    let tokens = &steps()[0][1].tokens;
    let question = |index: usize| Options {
        prompt: [&tokens[..1 + index * 37 % 150], &tokens[index % 5..][..index % 3]].concat(),
        options: vec![vec![3], vec![3, 1, 4], vec![5, 9], vec![3, 1, 4], vec![3, 2]],
    };
    (0..30).chain([4]).map(question).collect()
}

#[test]
fn each_distinct_prefix_gets_one_row() {
    let shape = set_up("llama", "lora").0.base.shape;
    let batch = Batch::sharing(&shape, &[&[1, 2, 3], &[1, 2], &[1, 4, 3], &[2], &[1, 4, 3, 5]]);
    let paths: Vec<Vec<usize>> = batch.spans.iter().map(|span| span.path().collect()).collect();
    assert_eq!(paths, [vec![0, 1, 2], vec![0, 1], vec![0, 3, 4], vec![5], vec![0, 3, 4, 6]]);

    let (long, other) = ([7; 1500], [8; 900]);
    assert_eq!(by_prefix(&[&long, &other, &long[..1400], &long[..900]]), [vec![3, 2, 0], vec![1]]);
}

#[test]
fn options_completions_and_embeddings_are_those_of_each_sequence_alone() {
    for family in FAMILIES {
        let (plain, job) = set_up(family, "lora");
        let mut alone = plain.open(job.start.as_deref()).unwrap();
        let (questions, stops) = (questions(), Stops::default());
        let decoding = Decoding { max_new_tokens: 6, ..Decoding::default() };
        let prompts: Vec<Vec<u32>> = questions.iter().map(|q| q.prompt.clone()).collect();
        let request = |(index, question): (usize, &Options)| Request {
            prompt: question.prompt.clone(),
            draft: question.options.get(index % 6).cloned().unwrap_or_default(),
            ..Request::default()
        };
        let requests: Vec<Request> = questions.iter().enumerate().map(request).collect();
        let (mut scores, mut completions, mut vectors) = (Vec::new(), Vec::new(), Vec::new());
        for (index, question) in questions.iter().enumerate() {
            let each = question.examples().flat_map(|e| alone.log_probs(&[e], &|_| ()).unwrap());
            scores.push(each.collect::<Vec<_>>());
            let request = &requests[index..=index];
            completions.extend(alone.generate(request, &decoding, &stops, &|_| ()).unwrap());
            vectors.extend(alone.embed(&prompts[index..=index], &|_| ()).unwrap());
        }

        let folder = tempfile::tempdir().unwrap();
        let settings = CacheSettings { folder: folder.path().to_owned(), max_bytes: 1 << 30 };
        let cached = set_up(family, "lora").0.cached(settings, "a").unwrap();
        // The cache is cold, then holds some of the sequences, and then all.
        for (engine, count) in [(&plain, 31), (&cached, 9), (&cached, 31), (&cached, 31)] {
            let mut model = engine.open(job.start.as_deref()).unwrap();
            assert_eq!(model.options(&questions[..count], &|_| ()).unwrap(), scores[..count]);
            let found = model.generate(&requests[..count], &decoding, &stops, &|_| ());
            assert_eq!(found.unwrap(), completions[..count]);
            assert_eq!(model.embed(&prompts[..count], &|_| ()).unwrap(), vectors[..count]);
        }
    }
}

#[test]
fn training_is_the_same_from_a_trunk_computed_for_each_sequence_alone() {
    let examples: Vec<Example> = questions().iter().flat_map(Options::examples).collect();
    let (plain, job) = set_up("llama", "lora");
    let steps = examples.chunks(16).map(<[_]>::to_vec).collect();
    let job = Job { objective: Objective::CrossEntropy(steps), ..job };
    let expected = outcome(&plain, &job);
    for filled_one_by_one in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let settings = CacheSettings { folder: folder.path().to_owned(), max_bytes: 1 << 30 };
        let engine = set_up("llama", "lora").0.cached(settings, "a").unwrap();
        let mut base = engine.open(None).unwrap();
        for example in examples.chunks(1).filter(|_| filled_one_by_one) {
            base.log_probs(example, &|_| ()).unwrap();
        }
        assert!(outcome(&engine, &job) == expected);
    }
}
