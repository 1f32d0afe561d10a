//! Distillation agrees with PyTorch, whatever the threads and the cache.

use super::super::distil::Teacher;
use super::expected::Expected;
use super::{fixture, on_threads, outcome, read, set_up};
use crate::{CacheSettings, Engine, Error, Job, Lesson, Native, Objective};

const CASES: [(&str, &str); 2] = [("llama", "lora"), ("qwen2", "full")];

/// Two epochs.
fn lessons() -> Vec<Vec<Lesson>> {
    let epoch: Vec<Vec<Lesson>> = read(&fixture("lessons.json"));
    [epoch.clone(), epoch].concat()
}

fn distilling(family: &str, method: &str, steps: Vec<Vec<Lesson>>) -> (Native, Job) {
    let (engine, job) = set_up(family, method);
    (engine, Job { objective: Objective::Distillation(steps), ..job })
}

#[test]
fn every_gradient_and_ten_steps() {
    for (family, method) in CASES {
        let (steps, expected) = (lessons(), Expected::read(family, &format!("distilled-{method}")));
        let (engine, job) = distilling(family, method, lessons());
        let mut model = engine.trainable(job.start.as_deref(), 0).unwrap();
        let teacher = Teacher::read(&engine.base, &steps, None, &|_| ()).unwrap();
        teacher.add_gradients(&mut model, &engine.trunk, &steps[0]);
        expected.has_gradients_of(&mut model);
        expected.is_training_of(&engine, &job);
    }
}

#[test]
fn a_decoder_embeds_as_the_mean_of_its_final_states() {
    for (family, method) in CASES {
        let expected = Expected::read(family, &format!("distilled-{method}"));
        let engine = set_up(family, method).0;
        let found = engine.open(None).unwrap().embed(&[expected.tokens("text")], &|_| ()).unwrap();
        expected.agrees("embedding", &[24], &found[0]);
    }
}

#[test]
fn neither_threads_nor_a_cold_warm_or_small_cache_change_it() {
    for (family, method) in CASES {
        let (plain, job) = distilling(family, method, lessons());
        let expected = on_threads(1, || outcome(&plain, &job));
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        for (folder, max_bytes) in [(0, 1 << 30), (0, 1 << 30), (1, 30_000)] {
            let folder = folders[folder].path().to_owned();
            let settings = CacheSettings { folder: folder.clone(), max_bytes };
            let engine = set_up(family, method).0.cached(settings, "a").unwrap();
            assert!(on_threads(3, || outcome(&engine, &job)) == expected);
            assert!(std::fs::read_dir(folder).unwrap().count() > 0);
        }
    }
}

#[test]
fn a_teacher_who_knows_no_more_than_the_student_teaches_nothing() {
    let mut steps = lessons();
    steps.iter_mut().flatten().for_each(|lesson| lesson.teacher = lesson.student.clone());
    let (engine, job) = distilling("llama", "lora", steps);
    assert_eq!(outcome(&engine, &Job { start: None, ..job }).0, [0.0; 10]);
}

#[test]
fn a_lesson_whose_answers_differ_is_refused() {
    let mut steps = lessons();
    steps[3][0].teacher = steps[3][1].teacher.clone();
    let ((engine, job), out) = (distilling("llama", "lora", steps), tempfile::tempdir().unwrap());
    assert!(matches!(engine.train(&job, out.path(), &|_| ()), Err(Error::Invalid(_))));
}
