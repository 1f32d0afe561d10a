//! Nothing outlives the run. The process that tries to holds a lock, which is free once it has gone.

use std::fs::File;
use std::process::Stdio;
use std::time::Instant;

use datapalate_sandbox::Child;

use crate::*;

/// Leaves an orphan behind, and then does `last`. Without isolation only the process group is ours to end.
fn script(isolation: Isolation, last: &str) -> String {
    let leave = if isolation == Isolation::Namespaces { "setsid" } else { "" };
    format!(
        "({leave} flock lock sh -c 'touch held; exec sleep 200' &); until [ -e held ]; do sleep 0.02; done; {last}"
    )
}

fn is_free(workspace: &Path) -> bool {
    File::open(workspace.join("lock")).unwrap().try_lock().is_ok()
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
fn assert_held(workspace: &Path) {
    eventually(|| workspace.join("held").exists());
    assert!(!is_free(workspace));
}

#[track_caller]
fn assert_gone(sandbox: &Sandbox) {
    match sandbox.isolation {
        Isolation::Namespaces => assert!(is_free(&sandbox.workspace)),
        Isolation::None => eventually(|| is_free(&sandbox.workspace)),
    }
}

fn linger(sandbox: &Sandbox) -> Child {
    sandbox.spawn(&["sh", "-c", &script(sandbox.isolation, "sleep 200")], b"").unwrap()
}

#[test]
fn when_the_program_ends() {
    for isolation in BOTH {
        let scene = Scene::with(isolation);
        scene.says(&script(isolation, "! flock -n lock true"));
        assert_gone(&scene);
    }
}

#[test]
fn when_it_is_killed_or_dropped_but_not_when_its_thread_ends() {
    let endings: [fn(Child); 2] = [drop, |mut child| assert_eq!(child.kill().unwrap().status, 137)];
    for (isolation, end) in
        BOTH.into_iter().flat_map(|isolation| endings.map(|end| (isolation, end)))
    {
        let scene = Scene::with(isolation);
        let mut child = std::thread::scope(|scope| scope.spawn(|| linger(&scene)).join().unwrap());
        assert_held(&scene.workspace);
        assert_eq!(child.try_wait(Duration::from_millis(100)).unwrap(), None);
        end(child);
        assert_gone(&scene);
    }
}

#[test]
fn when_we_are_killed() {
    if let Some(folder) = told() {
        // Both at once, so that the second is forked while we hold the first one's lifeline.
        let children =
            BOTH.map(|isolation| linger(&Sandbox::new(isolation, format!("{folder}/{isolation}"))));
        std::thread::sleep(PATIENCE);
        return drop(children);
    }
    let scene = Scene::new();
    let workspaces = BOTH.map(|isolation| scene.at(&isolation.to_string()));
    workspaces.iter().for_each(|workspace| std::fs::create_dir(workspace).unwrap());
    let mut us = again(&[], scene.folder.path())
        .env("TMPDIR", scene.folder.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    workspaces.iter().for_each(|workspace| assert_held(workspace));
    us.kill().unwrap();
    us.wait().unwrap();
    eventually(|| workspaces.iter().all(|workspace| is_free(workspace)));
}
