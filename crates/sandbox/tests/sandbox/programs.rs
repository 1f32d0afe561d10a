//! Starting programs, and the languages that agents are written in.

use std::io::read_to_string;
use std::os::unix::fs::symlink;

use datapalate_sandbox::{Error, Mount};

use crate::*;

fn outside(argv: &[&str]) -> String {
    let output = Command::new(argv[0]).args(&argv[1..]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

#[test]
fn input_output_and_status_pass_through() {
    for isolation in BOTH {
        let input = "line\n".repeat(100_000);
        let scene = Scene::with(isolation);
        let mut child = scene
            .spawn(&["sh", "-c", "cat /dev/stdin; echo no > /dev/stderr; exit 3"], input.as_bytes())
            .unwrap();
        assert!(read_to_string(child.stdout.take().unwrap()).unwrap() == input);
        assert_eq!(read_to_string(child.stderr.take().unwrap()).unwrap(), "no\n");
        assert_eq!(child.wait(PATIENCE).unwrap().to_string(), "ended with status 3");
        assert_eq!(scene.shell("kill -9 $$").status, 137);
        assert_eq!(scene.says("cat; echo a; echo b >&2; echo c"), "a\nb\nc");
    }
}

#[test]
fn a_program_that_cannot_start_is_named() {
    for isolation in BOTH {
        let scene = Scene::with(isolation);
        scene.write("workspace/text", "");
        for name in ["no-such-program", "./text"] {
            assert!(
                matches!(scene.spawn(&[name], b""), Err(Error::Start { program, .. }) if program == name)
            );
        }
        assert!(scene.spawn(&[""; 0], b"").is_err() && scene.spawn(&["echo", "\0"], b"").is_err());
    }
}

#[test]
fn given_folders_come_first_on_path() {
    for isolation in BOTH {
        let mut scene = Scene::with(isolation);
        std::fs::create_dir(scene.at("bin")).unwrap();
        symlink("/bin/sh", scene.at("bin/ls")).unwrap();
        scene.mounts = vec![Mount::read_only(scene.at("bin"), "/opt/ours")];
        scene.path = vec![scene.at("bin")];
        assert_eq!(Path::new(&scene.says("command -v ls")), scene.inside(scene.at("bin/ls")));
    }
}

#[test]
fn many_threads_can_start_sandboxes_while_others_allocate() {
    std::thread::scope(|scope| {
        for thread in 0..6 {
            scope.spawn(move || {
                let scene = Scene::new();
                (0..8).for_each(|turn| {
                    assert_eq!(
                        scene.says(&format!("echo {thread} {turn}")),
                        format!("{thread} {turn}")
                    )
                });
            });
        }
    });
}

#[test]
fn the_users_python_runs_with_threads_processes_terminals_and_certificates() {
    let version = "import ssl, sys; print(sys.version, len(ssl.create_default_context(cafile=ssl.get_default_verify_paths().cafile).get_ca_certs()) > 0)";
    let scene = Scene::new();
    assert_eq!(said(scene.python(version)), outside(&["python3", "-c", version]));
    let script = "import asyncio, getpass, multiprocessing, os; os.openpty(); asyncio.run(asyncio.to_thread(int))\n\
                  print(multiprocessing.Pool(2).map(abs, [-1, -2]), getpass.getuser())";
    assert_eq!(said(scene.python(script)), "[1, 2] sandbox");
}

#[test]
#[ignore = "needs Node"]
fn the_users_node_runs_under_a_small_memory_limit() {
    let mut scene = Scene::new();
    scene.limits.memory_bytes = 100 << 20;
    let script = "require('fs').promises.writeFile('a', process.version).then(() => console.log(require('child_process').execSync('cat a') + ''))";
    assert_eq!(
        said(scene.run(&["node", "-e", script], PATIENCE, 4096).unwrap()),
        outside(&["node", "--version"])
    );
}

#[test]
fn a_mounted_virtual_environment_works() {
    let mut scene = Scene::new();
    let environment = scene.at("project/.venv").display().to_string();
    outside(&["python3", "-m", "venv", "--without-pip", &environment]);
    let packages = outside(&[
        &format!("{environment}/bin/python"),
        "-c",
        "import site; print(site.getsitepackages()[0])",
    ]);
    std::fs::write(format!("{packages}/mine.py"), "print('mine')").unwrap();
    scene.mounts = vec![Mount::read_only(scene.at("project"), scene.at("project"))];
    assert_eq!(scene.says(&format!("{environment}/bin/python -c 'import mine'")), "mine");
}

#[test]
fn an_environments_base_python_is_shown_without_its_surroundings() {
    let mut scene = Scene::new();
    let base = scene.write("home/pythons/3.0/bin/python3.0", "base ");
    scene.write("home/pythons/3.0/lib/os.py", "library");
    scene.write("home/notes", "secret");
    scene.write("venv/pyvenv.cfg", "");
    std::fs::create_dir(scene.at("venv/bin")).unwrap();
    symlink("python3.0", base.with_file_name("python3")).unwrap();
    symlink("pythons/3.0/bin/python3", scene.at("home/python")).unwrap();
    symlink(scene.at("home/python"), scene.at("venv/bin/python")).unwrap();
    scene.mounts = vec![Mount::read_only(scene.at("venv"), "/venv")];
    let home = scene.at("home").display().to_string();
    assert_eq!(
        scene.says(&format!("cat /venv/bin/python {home}/pythons/3.0/lib/os.py")),
        "base library"
    );
    scene.refuses(&format!("cat {home}/notes"), "No such file");
}

#[test]
fn installations_under_the_home_folder_are_shown_without_the_rest() {
    let scene = Scene::new();
    let Some(home) = told() else {
        let script = |name: &str, line: &str| {
            let path = scene.write(name, &format!("#!/bin/sh\n{line}\n"));
            chmod(&path, 0o700);
            path.display().to_string()
        };
        // Each shim answers the question of where the real program is.
        script(
            "home/shims/node",
            &format!("echo {}", script("home/.nvm/v1/bin/node", "echo node")),
        );
        script(
            "home/shims/python3",
            &format!("echo {}", script("home/.local/bin/python3", "echo python")),
        );
        for name in [
            ".nvm/v1/lib/module",
            ".local/lib/python3.0/os.py",
            ".nvm/token",
            ".local/bin/other",
            ".local/share/store",
            "key",
        ] {
            scene.write(&format!("home/{name}"), "");
        }
        let path = format!("{}:/usr/bin:/bin", scene.at("home/shims").display());
        return passes(
            again(&[], scene.at("home")).env("HOME", scene.at("home")).env("PATH", path),
        );
    };
    assert_eq!(scene.says("node; python3"), "node\npython");
    let shown = scene.says(&format!("cd {home}; find . -type f | sort | xargs"));
    assert_eq!(
        shown,
        "./.local/bin/python3 ./.local/lib/python3.0/os.py ./.nvm/v1/bin/node ./.nvm/v1/lib/module"
    );
}
