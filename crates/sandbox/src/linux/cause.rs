//! Why a sandbox could not be had, in terms that a user can act on.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::Error;

/// The first to count processes for each user namespace. The calls for mounts that we use are older.
const OLDEST_KERNEL: [u32; 2] = [5, 14];

/// A kernel setting, the value with which it forbids a sandbox, and the cause and remedy to give.
const SETTINGS: [[&str; 4]; 3] = [
    [
        "user/max_user_namespaces",
        "0",
        "user namespaces are turned off",
        "Run `sudo sysctl user.max_user_namespaces=15000`",
    ],
    [
        "kernel/unprivileged_userns_clone",
        "0",
        "user namespaces are turned off for users other than root",
        "Run `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ],
    [
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces, as on Ubuntu 24.04 and later",
        "Give this program an AppArmor profile with the `userns` rule, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    ],
];

pub fn check_kernel() -> Result<(), Error> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> =
        release.split(['.', '-']).map_while(|part| part.parse().ok()).take(2).collect();
    if version[..] < OLDEST_KERNEL[..] {
        let cause = format!("the sandbox needs Linux 5.14 or later, and this is {release}");
        return Err(Error::Unavailable { cause, remedy: "Use a newer kernel" });
    }
    Ok(())
}

/// Explains the failure of something that every sandbox needs.
pub fn explain(action: &str, error: io::Error) -> Error {
    let failure = format!("cannot {action}: {error}");
    if matches!(
        Errno::from_io_error(&error),
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE)
    ) {
        return io::Error::new(error.kind(), failure).into();
    }
    let is_set = |name, value| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
    };
    let in_container = ["/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"]
        .iter()
        .any(|mark| Path::new(mark).exists());
    let (cause, remedy) = match SETTINGS.iter().find(|[name, value, ..]| is_set(name, *value)) {
        Some([_, _, cause, remedy]) => (*cause, *remedy),
        None if in_container => (
            "this container does not allow user namespaces with mounts of their own",
            "With Docker, start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
        ),
        None => (
            "the system does not allow it",
            "Ask its administrator for unprivileged user namespaces",
        ),
    };
    Error::Unavailable { cause: format!("{cause} ({failure})"), remedy }
}

pub fn not_started(program: &OsStr, errno: Errno) -> Error {
    let reason = match errno {
        Errno::NOENT => "the sandbox holds no such program, or not its interpreter; mount the folder that holds it".into(),
        Errno::ACCESS => "it is not executable, or is hidden from the sandbox".into(),
        Errno::NOEXEC => "it is not a program for this machine, nor a script that begins with `#!`".into(),
        _ => errno.to_string(),
    };
    Error::Start { program: program.display().to_string(), reason }
}
