//! What a program can do to the kernel and learn of us.

use std::os::unix::fs::{MetadataExt, symlink};

use datapalate_sandbox::{Error, Mount, probe};

use crate::*;

#[test]
fn every_namespace_is_new() {
    let scene = Scene::new();
    for name in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let path = format!("/proc/self/ns/{name}");
        assert_ne!(
            Path::new(&scene.says(&format!("readlink {path}"))),
            std::fs::read_link(&path).unwrap()
        );
    }
}

#[test]
fn the_program_has_no_capabilities_terminal_or_altered_signals() {
    let scene = Scene::new();
    let status = said(scene.run(&["cat", "/proc/self/status"], PATIENCE, 1 << 20).unwrap());
    for name in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn"] {
        assert!(status.contains(&format!("{name}:\t0000000000000000")), "{name} in {status}");
    }
    assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
    assert_eq!(
        scene.says("test $(cut -d' ' -f6 /proc/$$/stat) = $$ && cut -d' ' -f7 /proc/$$/stat"),
        "0"
    );
}

#[test]
fn neither_our_processes_nor_init_can_be_seen_or_killed() {
    let scene = Scene::new();
    assert_eq!(scene.says("echo /proc/[0-9]*"), "/proc/2");
    for file in ["cmdline", "environ", "maps", "mem", "fd/0"] {
        scene.refuses(&format!("cat /proc/1/{file}"), "/proc/1");
    }
    assert_eq!(
        scene.says("for signal in TERM SEGV STOP KILL; do kill -s $signal 1; done; echo alive"),
        "alive"
    );
}

#[test]
fn no_descriptor_is_inherited() {
    let scene = Scene::new();
    let file = std::fs::File::open(scene.write("labels", "secret")).unwrap();
    let _inheritable = rustix::io::dup(&file).unwrap();
    assert_eq!(scene.says("ls /proc/$$/fd; true"), "0\n1\n2");
}

#[test]
fn the_environment_holds_only_what_was_given() {
    if told().is_none() {
        return passes(
            again(&[], "").env_clear().env(AGAIN, "a secret").env("PATH", "/usr/bin:/bin"),
        );
    }
    for isolation in BOTH {
        let mut scene = Scene::with(isolation);
        scene.env.insert("GIVEN".into(), "a=b".into());
        let text = said(scene.run(&["env"], PATIENCE, 1 << 20).unwrap());
        let names: Vec<_> = text.lines().map(|line| line.split('=').next().unwrap()).collect();
        assert_eq!(names, ["GIVEN", "HOME", "LANG", "PATH"]);
        assert!(text.starts_with("GIVEN=a=b\n"));
    }
}

#[test]
fn calls_that_reach_past_the_namespaces_are_refused() {
    use libc::*;
    // The arguments are such that the kernel itself would do nothing, and answer otherwise.
    let calls = [
        (SYS_unshare, [0, 0], EPERM),
        (SYS_clone, [CLONE_NEWUSER | CLONE_FS, 0], EPERM),
        (SYS_clone3, [0, 0], ENOSYS),
        (SYS_setns, [-1, 0], EPERM),
        (SYS_mount, [0, 0], EPERM),
        (SYS_ptrace, [PTRACE_PEEKDATA as i32, 1], EPERM),
        (SYS_process_vm_readv, [1, 0], EPERM),
        (SYS_keyctl, [-1, 0], EPERM),
        (SYS_bpf, [-1, 0], EPERM),
        (SYS_io_uring_setup, [0, 0], ENOSYS),
        (SYS_socket, [AF_VSOCK, -1], EPERM),
    ];
    let list: Vec<_> =
        calls.iter().map(|&(call, [first, second], _)| (call, first, second)).collect();
    let script = format!(
        "import ctypes\nc = ctypes.CDLL(None, use_errno=True)\n\
         print([c.syscall(*map(ctypes.c_long, call + (0, 0, 0, 0))) and ctypes.get_errno() for call in {list:?}])"
    );
    assert_eq!(said(Scene::new().python(&script)), format!("{:?}", calls.map(|(.., errno)| errno)));
}

#[test]
fn the_kernels_settings_cannot_be_written() {
    let scene = Scene::new();
    assert_eq!(scene.says("find /proc/sys/kernel /proc/sys/vm /proc/sys/fs -writable ! -name ns_last_pid ! -name cad_pid"), "");
}

#[test]
#[ignore = "needs root"]
fn roots_powers_stay_outside() {
    need_root();
    let scene = Scene::new();
    // A folder of certificates is shown as the system's folders are.
    let Some(folder) = told() else {
        scene.write("certificates/public", "public");
        chmod(&scene.write("certificates/key", "secret"), 0o640);
        return passes(
            again(&[], scene.at("certificates")).env("SSL_CERT_DIR", scene.at("certificates")),
        );
    };
    assert_eq!(scene.says(&format!("cat {folder}/public")), "public");
    scene.refuses(&format!("cat {folder}/key"), "Permission denied");
    scene.refuses("touch program && chmod u+s program", "not permitted");
    assert!(
        scene
            .python("import os; os.open('other', os.O_CREAT, 0o2755)")
            .text
            .contains("not permitted")
    );
}

#[test]
#[ignore = "needs root"]
fn root_that_cannot_remap_a_mount_hands_the_workspace_over() {
    need_root();
    if told().is_none() {
        return passes(&mut again(&["setpriv", "--bounding-set", "-sys_admin"], ""));
    }
    let scene = Scene::new();
    chmod(&scene.write("workspace/sub/given", "given\n"), 0o600);
    symlink(scene.write("labels", "secret"), scene.at("workspace/link")).unwrap();
    assert_eq!(scene.says("echo more >> sub/given; cat sub/given"), "given\nmore");
    assert_eq!(
        ["workspace/sub/given", "labels"].map(|name| scene.at(name).metadata().unwrap().uid()),
        [65534, 0]
    );
}

#[test]
fn the_probe_passes_here_and_fails_where_namespaces_are_filtered() {
    if told().is_some() {
        let error = probe().unwrap_err();
        assert!(
            matches!(error, Error::Unavailable { .. })
                && error.to_string().contains("--no-sandbox"),
            "{error}"
        );
        return;
    }
    probe().unwrap();
    let mut scene = Scene::new();
    scene.mounts = vec![Mount::read_only(std::env::current_exe().unwrap(), "/tests")];
    scene.env.insert(AGAIN.into(), String::new());
    assert!(
        scene
            .says(&format!("/tests --exact {}", std::thread::current().name().unwrap()))
            .contains(" 1 passed")
    );
}

#[test]
fn the_probe_names_the_cause() {
    let Some(cause) = told() else {
        // The setting belongs to the namespace that this test makes.
        let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
        let cause = if is_root() { "no other user" } else { "sysctl user.max_user_namespaces" };
        return passes(&mut again(
            &["unshare", "--user", "--map-root-user", "sh", "-ec", script, "sh"],
            cause,
        ));
    };
    let error = probe().unwrap_err().to_string();
    assert!(error.contains(&cause) && error.contains("--no-sandbox"), "{error}");
}
