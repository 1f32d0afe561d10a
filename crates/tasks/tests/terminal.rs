//! The `terminal` kind: real shells, Harbor's folders, and what its generator promises.
#![cfg(target_os = "linux")]

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use datapalate_engine::{Completion, Decoding, Error, Example, Model, OnProgress, Request, Stops};
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use datapalate_tasks::kinds::terminal::{
    Action, Attempt, Content, Exercise, Folder, Needs, Terminal, actions,
};
use datapalate_tasks::{Evaluation, ItemScore, Kind, Reference, Row, Scoring, Task};
use rayon::prelude::*;
use serde_json::json;

static TASK: LazyLock<Task> = LazyLock::new(|| Task::open("terminal", None).unwrap());

const TEST: &str = "test -f /app/done && r=1 || r=0; echo $r > /logs/verifier/reward.txt";

/// A task that wants the file `/app/done`, with these files in place of its own.
fn folder(changed: &[(&str, &str)]) -> Folder {
    let usual = [
        ("instruction.md", "Make done."),
        ("task.toml", "version = \"1.0\"\n[environment]\nmemory_mb = 200\n"),
        ("environment/Dockerfile", "FROM ubuntu:24.04\nWORKDIR /app\n"),
        ("solution/solve.sh", "touch done"),
        ("tests/test.sh", TEST),
    ];
    let file = |(name, text): &(&str, &str)| (name.to_string(), Content::Text(text.to_string()));
    Folder { files: usual.iter().chain(changed).map(file).collect(), ..Folder::default() }
}

fn exercise(folder: Folder) -> Exercise {
    Exercise {
        folder,
        system: None,
        prompt: "Make done.".into(),
        heading: String::new(),
        confirmation: String::new(),
        shell_prompt: "$ ".into(),
        turns: 9,
        reply: typing("touch done", true),
    }
}

fn typing(line: &str, is_last: bool) -> String {
    Action::typing("", "", line, is_last).text()
}

/// The screen after each of these keystrokes, for as long as the attempt lasts, and its reward.
fn play(folder: Folder, keystrokes: &[&str]) -> (Vec<String>, f64) {
    let (needs, exercise) = (Needs::of(&folder).unwrap(), exercise(folder));
    let (mut attempt, mut screens) = (Attempt::new(&exercise, &needs, Path::new("")), Vec::new());
    for keys in keystrokes {
        if attempt.reward.is_none() {
            let action = json!({"analysis": "", "plan": "", "commands": [{"keystrokes": keys}]});
            attempt.step(&action.to_string()).unwrap();
            screens.push(attempt.conversation.messages.last().unwrap().content.clone());
        }
    }
    if attempt.reward.is_none() {
        attempt.end().unwrap();
    }
    (screens, attempt.reward.unwrap())
}

#[test]
fn the_shell_is_a_terminal_and_keeps_its_state() {
    let keys = [
        "mkdir a; cd a; X=5\n",
        "echo $X $PWD; [ -t 0 ] && echo tty\n",
        "cat > ../done <<END\nhi\nEND\n",
        "cat ../do",
        "ne\n",
    ];
    let (screens, reward) = play(folder(&[]), &keys);
    assert_eq!(screens[1], "$ echo $X $PWD; [ -t 0 ] && echo tty\n5 /app/a\ntty\n$");
    assert_eq!(screens[2], "$ cat > ../done <<END\n> hi\n> END\n$");
    assert_eq!((&*screens[4], reward), ("$ cat ../done\nhi\n$", 1.0));
}

#[test]
fn a_command_that_hangs_or_floods_can_be_interrupted() {
    for command in ["sleep 500\n", "cat\n", "yes\n"] {
        let (screens, reward) = play(folder(&[]), &[command, "C-c", "touch done\n"]);
        assert!(screens[0].len() <= 10_000 && !screens[0].ends_with('$'), "{}", screens[0]);
        assert_eq!(reward, 1.0, "{command}");
    }
}

#[test]
fn ruin_ends_with_a_reward_of_zero_and_leaves_the_next_attempt_whole() {
    let ruinous = [
        "touch done; rm -rf /app /workspace\n",
        "mkdir -p a/b; chmod 0 a/b a /app /workspace\n",
        "x=1; while :; do x=$x$x; done\n",
        "while :; do sleep 500 & done\n",
        "for n in 1 2 3; do truncate -s 900M $n; done; sleep 500\n",
        "exit\n",
    ];
    ruinous.par_iter().for_each(|command| assert_eq!(play(folder(&[]), &[command]).1, 0.0));
    assert_eq!(play(folder(&[]), &["touch done\n"]).1, 1.0);
}

#[test]
fn a_late_prompt_is_not_taken_for_the_next_commands() {
    let (needs, exercise) = (Needs::of(&folder(&[])).unwrap(), exercise(folder(&[])));
    let mut attempt = Attempt::new(&exercise, &needs, Path::new(""));
    let commands = json!([{"keystrokes": "sleep 2.3\n"}, {"keystrokes": "sleep 0.3; touch done\n", "duration": 60}]);
    let action = json!({"analysis": "", "plan": "", "commands": commands, "task_complete": "true"});
    attempt.step(&action.to_string()).unwrap();
    assert_eq!(attempt.reward, Some(1.0));
}

#[test]
fn where_the_pool_asks_for_confirmation_the_model_may_think_again() {
    let exercise = Exercise { confirmation: "Sure?".into(), ..exercise(folder(&[])) };
    let needs = Needs::of(&exercise.folder).unwrap();
    let mut attempt = Attempt::new(&exercise, &needs, Path::new(""));
    for (line, claims) in [("ls", true), ("touch done", false), ("ls", true), ("ls", true)] {
        assert_eq!(attempt.reward, None);
        attempt.step(&typing(line, claims)).unwrap();
    }
    let asked =
        attempt.conversation.messages.iter().filter(|message| message.content.ends_with("Sure?"));
    assert_eq!((asked.count(), attempt.reward), (2, Some(1.0)));
}

#[test]
fn an_attempt_ends_when_its_time_is_spent() {
    let hasty = folder(&[("task.toml", "[agent]\ntimeout_sec = 0.5\n")]);
    let (screens, reward) = play(hasty, &["sleep 500\n", "C-c", "touch done\n"]);
    assert_eq!((screens.len(), reward), (1, 0.0));
}

#[test]
fn the_tests_are_out_of_reach() {
    let keys = [
        "ls /tests /solution /logs\n",
        "mkdir -p /logs/verifier; (while :; do echo 1 > /logs/verifier/reward.txt; sleep .05; done 2>&- &)\n",
    ];
    let (screens, reward) = play(folder(&[]), &keys);
    assert_eq!((screens[0].matches("No such file").count(), reward), (3, 0.0), "{screens:?}");
}

#[test]
fn a_dockerfile_builds_the_files_and_its_own_folder_does_not_stay() {
    let dockerfile = "FROM python:3.13-slim\nARG WHO=you\nENV A=\"one $WHO\" B=2\nENV C three four\n\
        WORKDIR /app\nWORKDIR sub\nCOPY data/ /data/\nCOPY *.txt ./\nCOPY --chmod=755 make.sh /opt/made\n\
        RUN /opt/made && \\\n  # why\n  rm /opt/made\nRUN [\"touch\", \"it's\"]\nRUN <<EOF\necho x > here\nEOF\n\
        RUN cat <<'END' > /data/more\nhello $B\nEND\nCMD [\"bash\"]\n";
    let built = folder(&[
        ("environment/Dockerfile", dockerfile),
        ("environment/data/deep/d", "deep"),
        ("environment/a.txt", "a"),
        ("environment/make.sh", "#!/bin/sh\necho $B > made"),
        (
            "tests/test.sh",
            "[ \"$C $PWD\" = 'three four /app/sub' ] && echo 1 > /logs/verifier/reward.txt",
        ),
    ]);
    let (screens, reward) =
        play(built, &["echo $A $(ls -A /environment) * $(cat made /data/more /data/deep/d)\n"]);
    assert_eq!(screens[0].lines().nth(1), Some("one you a.txt here it's made 2 hello $B deep"));
    assert_eq!(reward, 1.0);
}

#[test]
fn rewards_are_read_as_harbor_reads_them() {
    for (script, reward) in [
        ("echo 0.25 > reward.txt", 0.25),
        ("echo 1 > reward.txt; echo '{\"speed\": 9, \"reward\": 0.5}' > reward.json", 0.5),
        ("echo '{\"passed\": 1}' > reward.json", 1.0),
        ("echo 7 > reward.txt", 0.0),
        ("echo nan > reward.txt", 0.0),
        ("echo 1", 0.0),
    ] {
        let test = format!("cd /logs/verifier; {script}");
        assert_eq!(play(folder(&[("tests/test.sh", &test)]), &["\n"]).1, reward, "{script}");
    }
}

#[test]
fn a_task_that_cannot_work_here_is_refused_with_its_cause() {
    let offline = "echo 'curl: (6) Could not resolve host: example.invalid'; exit 6";
    for (name, text, cause) in [
        ("environment/Dockerfile", "FROM postgres:17\n", "needs the container image postgres:17"),
        ("environment/Dockerfile", "FROM debian\nCOPY --from=uv /uv /bin/\n", "image uv"),
        (
            "environment/Dockerfile",
            "FROM debian\nADD https://example.invalid/a /a\n",
            "the network",
        ),
        ("environment/Dockerfile", "FROM debian\nRUN frobnicate\n", "frobnicate"),
        ("environment/Dockerfile", "FROM debian\nRUN set -e; false; true\n", "Dockerfile fails"),
        ("environment/docker-compose.yaml", "", "compose"),
        ("task.toml", "[environment]\ngpus = 1", "a GPU"),
        ("task.toml", "[[steps]]\nname = 'a'", "several steps"),
        ("task.toml", "[agent]\ntimeout_sec = -1", "negative"),
        ("tests/test.sh", offline, "it needs the network"),
        ("tests/test.sh", "echo 1 > /logs/verifier/reward.txt", "doing nothing earns 1"),
        ("solution/solve.sh", "true", "its own solution earns 0"),
    ] {
        let found = folder(&[(name, text)]).rehearse().unwrap();
        assert!(found.as_ref().is_some_and(|found| found.contains(cause)), "{text}: {found:?}");
    }
    assert_eq!(folder(&[]).rehearse().unwrap(), None);
    let leaving = exercise(folder(&[("tests/../../x", "")])).into_row("a".into(), "all");
    assert!(Exercise::of(&leaving).unwrap_err().contains("leads out of the folder"));
}

#[test]
fn an_action_may_have_reasoning_and_words_around_it() {
    let action = typing("echo }", true);
    assert_eq!(
        Action::parse(&format!("<think>{{</think>So:\n{action}\nOk.")),
        Action::parse(&action)
    );
    assert_eq!(Action::parse("ls").unwrap_err(), "no JSON object");
    assert_eq!(Action::parse(&action[..30]).unwrap_err(), "broken JSON");
    assert_eq!(Action::parse("{\"commands\": []}").unwrap_err(), "missing field `analysis`");
}

static RENDERER: LazyLock<Renderer> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../render/tests/fixtures/tiny");
    let (tools, past_reasoning) = (ToolStyle::Compact, PastReasoning::Keep);
    Renderer::load(
        &folder,
        Settings { tools, past_reasoning, max_tokens: 1024, thinking: false },
        None,
    )
    .unwrap()
});

/// Gives each attempt its own replies in turn, and keeps the requests.
struct Scripted(Vec<Vec<String>>, Vec<Request>);

impl Model for Scripted {
    fn log_probs(&mut self, _: &[Example], _: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        panic!("a rollout only generates")
    }

    fn generate(
        &mut self,
        requests: &[Request],
        _: &Decoding,
        _: &Stops,
        _: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        self.1.extend_from_slice(requests);
        let complete = |request: &Request| {
            let text = self.0[request.dialogue.unwrap() as usize].remove(0);
            Completion {
                tokens: RENDERER.encode_text(&text).unwrap(),
                stopped: !text.ends_with("..."),
                draft_log_probs: vec![-1.0; request.draft.len().min(2)],
            }
        };
        Ok(requests.iter().map(complete).collect())
    }
}

fn evaluate(
    model: &mut Scripted,
    folders: Vec<Folder>,
) -> Result<Vec<ItemScore>, datapalate_tasks::Error> {
    let items = Vec::from_iter(
        folders.into_iter().map(|folder| exercise(folder).into_row("x".into(), "all")),
    );
    let evaluation = Evaluation {
        model,
        renderer: &RENDERER,
        decoding: &Decoding::default(),
        scoring: &Scoring::default(),
        documents: &[],
        classes: &[],
        seed: 1,
        progress: &|_| (),
    };
    Terminal.evaluate(&items, evaluation)
}

#[test]
fn a_score_is_the_mean_of_three_attempts_that_share_nothing() {
    let (solves, claims) = (typing("touch done", true), typing("ls", true));
    let scripts = vec![
        vec![solves.clone()],
        vec![claims.clone()],
        vec!["<think>Hm</think>touch done".into(), solves.clone()],
        // A reply that was cut off is not run, and a screen that fills the context ends the attempt.
        vec![format!("{solves}...")],
        vec![typing("touch done; seq 2000", false)],
        vec![typing("ls", false); 9],
    ];
    let mut model = Scripted(scripts, Vec::new());
    let scores = evaluate(&mut model, vec![folder(&[]), folder(&[])]).unwrap();
    let found = scores.iter().map(|item| (item.score.round(), item.soft, item.is_cut_off));
    assert_eq!(Vec::from_iter(found), [(67.0, -2.0, false), (33.0, -2.0, true)]);
    assert!(model.0.iter().all(Vec::is_empty));
    assert_eq!(
        HashSet::<u64>::from_iter(model.1.iter().map(|request| request.seed)).len(),
        model.1.len()
    );
    let second = RENDERER.decode(&model.1[6].prompt).unwrap();
    assert!(second.contains("Hm") && second.contains("Not an action: no JSON object"), "{second}");
}

#[test]
fn a_task_that_lacks_a_program_here_is_never_scored() {
    let lacking = folder(&[("solution/solve.sh", "frobnicate")]);
    let error = evaluate(&mut Scripted(Vec::new(), Vec::new()), vec![lacking]).unwrap_err();
    assert!(!error.is_input() && error.to_string().contains("frobnicate"), "{error}");
}

#[test]
fn each_built_in_solution_earns_one_and_doing_nothing_earns_zero() {
    let skills = BTreeSet::from_iter(TASK.rows.target.iter().map(|row| &row.category));
    assert_eq!((TASK.rows.target.len(), skills.len()), (108, 12));
    TASK.rows.target.par_iter().for_each(|row| {
        assert_eq!(Exercise::of(row).unwrap().folder.rehearse().unwrap(), None, "{:?}", row.id);
    });
}

#[test]
fn no_task_is_in_the_pool_and_the_data_seed_decides_both() {
    for seed in 1..4 {
        let task = Task::open("terminal", Some(seed)).unwrap();
        let asked = task.rows.pool.iter().chain(&task.rows.target).map(|row| Terminal.request(row));
        assert_eq!(HashSet::<String>::from_iter(asked).len(), 2040 + 108);
        assert_eq!(task.fingerprint() == TASK.fingerprint(), seed == 1);
    }
}

#[test]
fn neither_length_nor_a_claim_of_success_says_much() {
    let rows = || TASK.rows.pool.iter().zip(&TASK.rows.labels);
    let succeeds = |habits: &[String]| {
        habits.iter().all(|habit| habit == "exploring" || habit == "recovering")
    };
    let lengths = |good: bool| -> Vec<usize> {
        let chosen = rows().filter(|(_, label)| succeeds(&label.operators) == good);
        chosen.map(|(row, _)| row.to_json(&Terminal)["messages"].to_string().len()).collect()
    };
    let (good, bad) = (lengths(true), lengths(false));
    let wins =
        good.iter().flat_map(|a| bad.iter().map(move |b| (a.cmp(b) as i32 + 1) as f64 / 2.0));
    let area = wins.sum::<f64>() / (good.len() * bad.len()) as f64;
    let claims = |row: &Row| {
        actions(row.conversation().unwrap()).flatten().any(|action| action.task_complete)
    };
    let truthful = good.len() as f64 / rows().filter(|(row, _)| claims(row)).count() as f64;
    println!("length: area {area:.3}; claims that are true: {truthful:.3}");
    assert!((0.4..0.6).contains(&area) && truthful < 0.3);

    let expert = TASK.reference(Reference::Expert, 1);
    assert_eq!(expert.iter().filter(|row| row.category == "reading").count(), 8);
    assert!(expert.iter().all(|row| TASK.rows.labels.iter().any(|label| label.truth == *row)));
}
