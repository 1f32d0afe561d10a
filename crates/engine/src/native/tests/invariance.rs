//! Nothing that only saves time changes a result, not even in its last bit.

use std::path::Path;

use super::super::checkpoint::ADAPTER_FILE;
use super::{FAMILIES, set_up, steps};
use crate::{
    CacheSettings, Completion, Decoding, Engine, Error, Example, Job, Native, Request, Stops,
};

fn stops() -> Stops {
    Stops { tokens: vec![7, 17, 27, 37, 47, 57], ..Stops::default() }
}

fn decodings() -> [Decoding; 2] {
    [0.0, 0.8].map(|temperature| Decoding {
        max_new_tokens: 45,
        temperature,
        ..Decoding::default()
    })
}

/// More than fit in one decoding step, so that late ones take the places of early ones.
fn requests() -> Vec<Request> {
    let tokens = &steps()[0][1].tokens;
    let request = |seed: usize| Request {
        prompt: tokens[seed * 7..][..1 + seed % 50].to_vec(),
        seed: seed as u64,
        ..Request::default()
    };
    (0..100).map(request).collect()
}

fn generate(
    engine: &Native,
    job: &Job,
    requests: &[Request],
    decoding: &Decoding,
) -> Vec<Completion> {
    let mut model = engine.open(job.start.as_deref()).unwrap();
    model.generate(requests, decoding, &stops(), &|_| ()).unwrap()
}

/// The adapter's bytes after training from a seed, and its completions.
pub fn trial(engine: &Native, job: &Job, seed: u64) -> (Vec<u8>, Vec<Completion>) {
    let out = tempfile::tempdir().unwrap();
    engine.train(&Job { seed, start: None, ..job.clone() }, out.path(), &|_| ()).unwrap();
    let trained = Job { start: Some(out.path().to_owned()), ..job.clone() };
    let drafted = requests().into_iter().map(|r| Request { draft: vec![3, 1, 4], ..r });
    let completions = generate(engine, &trained, &drafted.collect::<Vec<_>>(), &decodings()[1]);
    (std::fs::read(out.path().join(ADAPTER_FILE)).unwrap(), completions)
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_request_gets_the_same_completion_alone_and_in_a_batch() {
    let (engine, job) = set_up("qwen3", "lora");
    for decoding in decodings() {
        let together = generate(&engine, &job, &requests(), &decoding);
        assert!(together.iter().any(|c| c.stopped) && together.iter().any(|c| !c.stopped));
        for (request, expected) in requests().into_iter().zip(together).step_by(7) {
            assert_eq!(generate(&engine, &job, &[request], &decoding), [expected]);
        }
    }
}

#[test]
fn a_draft_is_scored_and_never_changes_the_output() {
    for (family, decoding) in FAMILIES.into_iter().flat_map(|f| decodings().map(|d| (f, d))) {
        let (engine, job) = set_up(family, "lora");
        let plain = generate(&engine, &job, &requests(), &decoding);
        let mut drafted = requests();
        for (index, (request, output)) in drafted.iter_mut().zip(&plain).enumerate() {
            // Right for a while, then ending or wrong.
            request.draft = output.tokens[..output.tokens.len().min(index % 48)].to_vec();
            request.draft.extend(&[7, 11, 13][..1 + index % 3]);
        }
        let examples: Vec<Example> = drafted
            .iter()
            .map(|Request { prompt, draft, .. }| Example {
                tokens: [prompt.as_slice(), draft].concat(),
                supervised: [vec![false; prompt.len()], vec![true; draft.len()]].concat(),
            })
            .collect();
        let scores = engine.open(job.start.as_deref()).unwrap().log_probs(&examples, &|_| ());
        let expected = plain.into_iter().zip(scores.unwrap());
        let expected: Vec<_> = expected
            .map(|(output, draft_log_probs)| Completion { draft_log_probs, ..output })
            .collect();
        assert_eq!(generate(&engine, &job, &drafted, &decoding), expected);
    }
}

#[test]
fn a_false_start_shortens_only_the_replies_that_make_one() {
    let ((engine, job), decoding) = (set_up("llama", "lora"), &decodings()[1]);
    let whole = generate(&engine, &job, &requests(), decoding);
    let mut expected = whole.clone();
    for reply in expected
        .iter_mut()
        .filter(|reply| reply.tokens.len() >= Stops::GLIMPSE && reply.tokens[0] < 30)
    {
        reply.tokens.truncate(Stops::GLIMPSE);
        reply.stopped = false;
    }
    assert_ne!(expected, whole);
    let stops = Stops { false_starts: (0..30).collect(), ..stops() };
    let mut model = engine.open(job.start.as_deref()).unwrap();
    assert_eq!(model.generate(&requests(), decoding, &stops, &|_| ()).unwrap(), expected);
}

#[test]
fn a_dialogue_goes_on_as_if_read_from_its_start() {
    let (engine, job) = set_up("llama", "lora");
    let decoding = &decodings()[1];
    let mut model = engine.open(job.start.as_deref()).unwrap();
    let mut turn: Vec<Request> =
        requests().into_iter().map(|r| Request { dialogue: Some(r.seed), ..r }).collect();
    for _ in 0..3 {
        let completions = model.generate(&turn, decoding, &stops(), &|_| ()).unwrap();
        assert_eq!(completions, generate(&engine, &job, &turn, decoding));
        for (request, completion) in turn.iter_mut().zip(completions) {
            // Some dialogues keep only part of the reply, as when reasoning is dropped.
            let kept = completion.tokens.len() / (1 + request.seed as usize % 2);
            request.prompt.extend(completion.tokens[..kept].iter().chain(&[7, 5, 9]));
        }
    }
}

#[test]
fn equal_requests_share_their_work_and_keep_their_own_samples() {
    let (engine, job) = set_up("llama", "lora");
    let decoding = Decoding { max_new_tokens: 6, temperature: 0.03, ..Decoding::default() };
    let attempt = |seed: u64| Request {
        seed,
        dialogue: Some(seed),
        draft: vec![3, 1, 4],
        ..requests()[seed as usize % 12].clone()
    };
    let mut turn: Vec<Request> = (0..48).map(attempt).collect();
    let mut model = engine.open(job.start.as_deref()).unwrap();
    for number in 0..3 {
        let together = model.generate(&turn, &decoding, &stops(), &|_| ()).unwrap();
        let agreeing = (12..48).filter(|at| together[*at] == together[at % 12]).count();
        assert!(number > 0 || (1..36).contains(&agreeing), "{agreeing} agree");
        for (request, completion) in turn.iter_mut().zip(together) {
            let alone = generate(&engine, &job, std::slice::from_ref(request), &decoding);
            assert_eq!(alone[0], completion);
            request.prompt.extend(completion.tokens.iter().chain(&[7, 5]));
        }
    }
}

#[test]
fn the_seed_decides_a_trial_and_the_threads_do_not() {
    let (engine, job) = set_up("qwen2", "lora");
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| trial(&engine, &job, seed))
    };
    assert_eq!(on(1, 5), on(3, 5));
    assert_ne!(on(3, 5).0, on(3, 6).0);
}

#[test]
fn a_cache_that_is_cold_warm_damaged_or_small_changes_nothing() {
    let (plain, job) = set_up("llama", "lora");
    let expected = trial(&plain, &job, 1);
    let folder = tempfile::tempdir().unwrap();
    let cached = |max_bytes, weights| {
        let settings = CacheSettings { folder: folder.path().to_owned(), max_bytes };
        set_up("llama", "lora").0.cached(settings, weights).unwrap()
    };
    for _cold_then_warm in 0..2 {
        assert_eq!(trial(&cached(1 << 30, "a"), &job, 1), expected);
    }
    assert!(files(folder.path()).len() > 100);

    for (index, path) in files(folder.path()).iter().enumerate().step_by(3) {
        let mut bytes = std::fs::read(path).unwrap();
        if index % 2 == 0 {
            bytes[9] ^= 0x40
        } else {
            bytes.truncate(20)
        }
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(trial(&cached(1 << 30, "a"), &job, 1), expected);

    assert_eq!(trial(&cached(50_000, "b"), &job, 1), expected);
    let size: u64 = files(folder.path()).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!((1..=50_000).contains(&size), "{size}");
}

#[test]
fn divergence_is_an_error_and_leaves_no_checkpoint() {
    let ((engine, mut job), out) = (set_up("llama", "full"), tempfile::tempdir().unwrap());
    job.optimizer.learning_rate = 1e30;
    assert!(matches!(engine.train(&job, out.path(), &|_| ()), Err(Error::Diverged(_))));
    assert!(files(out.path()).is_empty());
}
