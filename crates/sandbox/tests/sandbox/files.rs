//! What a program sees of the file system.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use datapalate_sandbox::Mount;

use crate::*;

#[test]
fn the_workspace_is_the_programs_and_what_it_writes_is_ours() {
    for isolation in BOTH {
        let scene = Scene::with(isolation);
        chmod(&scene.write("workspace/given", "from us\n"), 0o600);
        assert_eq!(Path::new(&scene.says("pwd")), scene.inside(&scene.workspace));
        scene.says("echo more >> given && mkdir sub && cp given sub/copy");
        assert_eq!(scene.read("workspace/sub/copy"), "from us\nmore\n");
        assert_eq!(
            scene.at("workspace/sub/copy").metadata().unwrap().uid(),
            rustix::process::geteuid().as_raw()
        );
    }
}

#[test]
fn nothing_beside_the_workspace_is_in_sight() {
    let scene = Scene::new();
    let labels = scene.write("labels", "secret");
    symlink(&labels, scene.at("workspace/link")).unwrap();
    for path in [
        labels.to_str().unwrap(),
        "../labels",
        "link",
        &format!("/proc/self/root{}", labels.display()),
    ] {
        scene.refuses(&format!("cat {path}"), "No such file");
    }
    assert_eq!(
        scene.says(
            "ls -d /etc/shadow /etc/ssh /etc/ssl/private /run /var/lib /dev/mem 2>/dev/null; true"
        ),
        ""
    );
    assert_eq!(scene.says("find /dev -type b; find /usr/src -mindepth 1 2>/dev/null; true"), "");
}

#[test]
fn only_the_workspace_and_scratch_folders_can_be_written() {
    let scene = Scene::new();
    let writable = scene.says("awk '$6 ~ /^rw/ { print $5 }' /proc/self/mountinfo | sort | xargs");
    assert_eq!(writable, "/dev/pts /dev/shm /home/sandbox /proc /tmp /var/tmp /workspace");
    scene.refuses("touch /new", "Read-only");
}

#[test]
fn home_and_tmp_are_fresh_each_time() {
    let scene = Scene::new();
    for _ in 0..2 {
        assert_eq!(
            scene.says("find ~ /tmp /dev/shm -mindepth 1 && touch ~/a /tmp/b /dev/shm/c"),
            ""
        );
    }
    assert_eq!(Scene::with(Isolation::None).says("ls -A ~"), "");
}

#[test]
fn a_read_only_file_can_lie_over_the_workspace() {
    let mut scene = Scene::new();
    let pool = scene.write("pool", "rows");
    scene.mounts.push(Mount::read_only(&pool, "/workspace/pool.jsonl"));
    assert_eq!(scene.inside(&pool), Path::new("/workspace/pool.jsonl"));
    assert_eq!(scene.says("cat pool.jsonl"), "rows");
    scene.refuses("echo x >> pool.jsonl", "Read-only");
    scene.refuses("chmod 777 pool.jsonl", "Read-only");
    scene.refuses("rm -f pool.jsonl", "busy");
    scene.refuses("ln pool.jsonl other", "cross-device");
    assert_eq!((&*scene.read("pool"), &*scene.read("workspace/pool.jsonl")), ("rows", ""));
}

#[test]
fn mounts_are_writable_only_when_asked_and_may_nest() {
    let mut scene = Scene::new();
    chmod(&scene.write("code/main", "code"), 0o600);
    scene.write("code/out/keep", "");
    scene.mounts = vec![
        Mount::writable(scene.at("code/out"), "/agent/out"),
        Mount::read_only(scene.at("code"), "/agent"),
    ];
    assert_eq!(scene.says("cat /agent/main; echo result > /agent/out/new"), "code");
    scene.refuses("touch /agent/new", "Read-only");
    assert_eq!(scene.read("code/out/new"), "result\n");
    assert_eq!(scene.inside(scene.at("code/main")), Path::new("/agent/main"));
}

#[test]
fn hidden_paths_are_masked_under_every_mount_and_system_folder() {
    let mut scene = Scene::new();
    scene.write("project/code", "code");
    scene.write("project/store/runs/labels", "secret");
    scene.write("project/binary", "secret");
    symlink(scene.at("project/store"), scene.at("alias")).unwrap();
    scene.mounts = vec![
        Mount::read_only(scene.at("project"), "/a"),
        Mount::writable(scene.at("project"), "/b"),
    ];
    assert_eq!(scene.says("grep -r secret /a /b | wc -l; yes | head -1"), "4\ny");

    let hidden =
        ["alias", "project/store/runs", "project/binary", "not-there"].map(|name| scene.at(name));
    scene.hidden = hidden.into_iter().chain(["/usr/bin/yes".into(), "/usr/share".into()]).collect();
    assert_eq!(scene.says("cat /a/code; find /a/store /b/store /usr/share -mindepth 1"), "code");
    for script in ["cat /a/binary", "cat /b/binary", "cat /usr/bin/yes"] {
        scene.refuses(script, "Permission denied");
    }
    scene.refuses("touch /b/store/new", "Read-only");
}

#[test]
fn a_hidden_path_cannot_be_moved_from_under_its_mask() {
    let mut scene = Scene::new();
    scene.hidden = vec![scene.write("workspace/a/b/labels", "secret")];
    for script in ["mv a z", "mv a/b a/z", "mv a/b/labels z"] {
        scene.refuses(script, "");
    }
    assert_eq!(scene.read("workspace/a/b/labels"), "secret");
}

#[test]
fn a_workspace_within_a_hidden_store_is_shown_alone() {
    let mut scene = Scene::new();
    scene.write("workspace/task", "task");
    scene.hidden = vec![scene.folder.path().into()];
    scene.mounts = vec![Mount::read_only(scene.folder.path(), "/store")];
    assert_eq!(scene.says("cat task; ls -A /store"), "task");
}

#[test]
fn links_left_by_one_program_do_not_steer_the_next_ones_mounts() {
    let mut scene = Scene::new();
    let (pool, labels) = (scene.write("pool", "rows"), scene.write("private/bin/labels", "secret"));
    scene.says(&format!(
        "ln -s {0} pool.jsonl; mkdir bin; ln -s {0} bin/python; touch pyvenv.cfg",
        labels.display()
    ));
    scene.mounts = vec![
        Mount::read_only(pool, "/workspace/pool.jsonl"),
        Mount::read_only(scene.folder.path(), "/all"),
    ];
    assert_eq!(scene.says("cat pool.jsonl"), "rows");
    scene.refuses("cat bin/python", "No such file");

    scene.mounts = vec![Mount::read_only(scene.at("workspace/bin/python"), "/client")];
    assert!(
        scene
            .run(&["true"], PATIENCE, 0)
            .unwrap_err()
            .to_string()
            .contains("leads out of the workspace")
    );
}

#[test]
fn a_private_socket_in_a_read_only_folder_can_be_reached() {
    let mut scene = Scene::new();
    std::fs::create_dir(scene.at("run")).unwrap();
    let listener = UnixListener::bind(scene.at("run/tools")).unwrap();
    chmod(&scene.at("run/tools"), 0o600);
    chmod(&scene.at("run"), 0o700);
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"hello"));
    scene.mounts = vec![Mount::read_only(scene.at("run"), "/run/ours")];
    let script = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/ours/tools'); print(s.recv(9).decode())";
    assert_eq!(said(scene.python(script)), "hello");
}

#[test]
fn a_bad_mount_is_named() {
    let mut scene = Scene::new();
    let file = scene.write("file", "");
    for (host, inside, named) in [
        (scene.at("missing"), "/x", "missing"),
        (file.clone(), "relative", "relative"),
        (file.clone(), "/a/../proc", "/a/../proc"),
        (file.clone(), "/workspace", "/workspace"),
        (file, "/usr/not-there", "/usr/not-there"),
    ] {
        scene.mounts = vec![Mount::read_only(host, inside)];
        let error = scene.run(&["true"], PATIENCE, 0).unwrap_err().to_string();
        assert!(error.contains(named) && !error.contains("--no-sandbox"), "{error}");
    }
}
