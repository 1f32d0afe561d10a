//! The library's public face.

use datapalate::commands::{Compare, Init, Run};
use datapalate::flags::{OverrideFlags, RecipeFlags};
use datapalate::{Context, Continuation, Error, Experiment, Generated, RowLoss, Sampling, View};
use serde_json::json;

use crate::place::{Place, animals, answering, each};

fn experiment(place: &Place) -> Experiment {
    Experiment::new(place.path("task").display().to_string()).store(place.path("store"))
}

fn backwards(view: &View) -> Result<Vec<usize>, Error> {
    Ok((0..view.pool().len()).rev().collect())
}

#[test]
fn a_selector_is_trained_on_its_first_rows_and_stored_with_the_other_runs() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let study = experiment(&place).seed(7).repeats(2).select("backwards", backwards).unwrap();
    assert_eq!(json!(study), place.json("runs show study-1 --show-paths"));
    assert_eq!(each(&json!(study.runs), "seed"), json!([7, 8]));
    place.json("runs get run-1 --dataset --out d.jsonl");
    let last = Vec::from_iter(place.read_rows("task/pool.jsonl").into_iter().rev().take(20));
    assert_eq!(place.read_rows("d.jsonl"), last);

    let failed = experiment(&place).select("twice", |_| Ok(vec![3, 3])).unwrap();
    let run = &json!(failed)["runs"][0];
    assert!(
        run["failed"] == true && run["ending_cause"].to_string().contains("position 3 comes twice")
    );
    let program =
        datapalate_tasks::sha256(std::fs::read(std::env::current_exe().unwrap()).unwrap());
    assert_eq!(run["program_sha256"], program);
}

#[test]
fn a_command_gives_the_library_what_it_gives_the_command_line() {
    let place = Place::new();
    let path = |name| place.path(name).display().to_string();
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("a.jsonl", animals(100..120));
    place.write_rows("b.jsonl", answering("moo", animals(100..120)));
    let recipe = RecipeFlags {
        model: Some(path("model")),
        layers: Some("all".parse().unwrap()),
        ..Default::default()
    };
    let (kind, eval) = (Some("chat".into()), vec![path("eval.jsonl")]);
    Init { folder: place.path("task"), kind, eval, recipe, ..Default::default() }
        .execute()
        .unwrap();
    place.json("init other/task --kind chat --eval eval.jsonl --model model --layers all");
    assert_eq!(place.read("task/task.toml"), place.read("other/task/task.toml"));

    let context = Context { store: Some(place.path("store")), ..Default::default() };
    let compare = Compare {
        task: path("task"),
        files: vec![path("a.jsonl"), path("b.jsonl")],
        ..Default::default()
    };
    // Jobs would start this very test again, taking it for the command.
    let mut in_jobs = compare.clone();
    in_jobs.training.site.jobs = Some(2);
    let compared = json!(in_jobs.execute(&context).unwrap());
    assert_eq!(
        compared,
        place.json(&format!("compare task {} --show-paths", compare.files.join(" ")))
    );
    assert_eq!(place.trainings(), 6);
    // What the command line's parser would have refused.
    for unsound in
        [Compare { seeds: Some(0), ..compare.clone() }, Compare { files: Vec::new(), ..compare }]
    {
        assert!(unsound.execute(&context).is_err_and(|error| error.is_input()));
    }
    let run = |overrides| Run { tasks: vec![path("task")], overrides, ..Default::default() };
    let (helper_model, helper_url) = (Some("m".into()), Some("https://me:key@localhost/v1".into()));
    for (overrides, words) in [
        (OverrideFlags { helper_model, helper_url, ..Default::default() }, "no key in it"),
        (OverrideFlags { train_seeds: Some(0), ..Default::default() }, "1 or more"),
    ] {
        assert!(
            run(overrides).execute(&context).is_err_and(|error| error.to_string().contains(words))
        );
    }
    let (kind, pool) = (Some("chat".into()), vec![path("a.jsonl")]);
    let spoilt = Init { kind, eval: pool.clone(), pool, corrupt: Some(50.0), ..Default::default() };
    assert!(spoilt.execute().is_err_and(|error| error.to_string().contains("from 0 to 1")));
    assert!(Run::default().execute(&context).is_err_and(|error| error.is_input()));
}

#[test]
fn a_view_serves_every_pass_that_the_manual_names() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let study = experiment(&place).select("curious", |view| {
        let (rows, prompts) = (&view.pool()[..2], ["1 dog".to_owned()]);
        let losses: Vec<RowLoss> = view.losses(rows)?;
        assert_eq!(Vec::from_iter(losses.iter().map(|row| row.tokens)), view.lengths(rows)?);
        let replies: Vec<Generated> =
            view.generate(&prompts, &Sampling { max_tokens: 2, ..Default::default() })?;
        let given = Continuation { prompt: prompts[0].clone(), continuation: "woof".into() };
        assert_eq!(
            [replies.len(), view.log_probs(&[given])?.len(), view.embed(&prompts)?.len()],
            [1; 3]
        );
        backwards(view)
    });
    assert!(study.unwrap().runs[0].spent["model_tokens"] > 0.0);
}

#[test]
fn under_rank_its_order_makes_the_groups() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --protocol rank");
    let study = experiment(&place).select("backwards", backwards).unwrap();
    assert_eq!(study.runs[0].outcome.rank.as_ref().unwrap().groups.len(), 5);
    place.json("runs get run-1 --assignment --out a.csv");
    let group_of = |row: &str| {
        place
            .read("a.csv")
            .lines()
            .find(|line| line.starts_with(row))
            .map(|line| line.chars().last())
    };
    assert_eq!(
        [group_of("399,"), group_of("300,"), group_of("299,")],
        [Some(Some('1')), Some(Some('5')), None]
    );
}
