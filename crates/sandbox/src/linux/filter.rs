//! The system calls that a program may not make: those that reach past namespaces, or into much of the kernel.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::SeccompCmpOp::{self, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

use super::owner::Owner;
use crate::Error;

#[rustfmt::skip]
const REFUSED: &[c_long] = &[
    // Namespaces and mounts.
    SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount,
    SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_open_by_handle_at,
    // Other processes.
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_kcmp,
    // Keyrings are inherited, and belong to no namespace.
    SYS_keyctl, SYS_add_key, SYS_request_key,
    // The kernel itself.
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_fanotify_init, SYS_syslog, SYS_acct, SYS_quotactl, SYS_reboot,
    SYS_swapon, SYS_swapoff, SYS_kexec_load, SYS_init_module, SYS_finit_module, SYS_delete_module,
];

/// A filter cannot see what these are asked to do. Told that they do not exist, programs use the older calls.
const ABSENT: [c_long; 4] =
    [SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];

const NAMESPACES: [c_int; 7] = [
    CLONE_NEWUSER,
    CLONE_NEWNS,
    CLONE_NEWPID,
    CLONE_NEWNET,
    CLONE_NEWIPC,
    CLONE_NEWUTS,
    CLONE_NEWCGROUP,
];

/// Others, such as vsock, can lead out of a network namespace.
const SOCKET_FAMILIES: [c_int; 4] = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];

/// The same on every architecture, and not yet in `libc` for all.
const FCHMODAT2: c_long = 452;

/// The calls that set a file's mode, and the argument that holds it.
const MODES: &[(c_long, u8)] = &[
    (SYS_fchmod, 1),
    (SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (SYS_openat, 3),
    (SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (SYS_mknod, 1),
];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub fn filters(owner: Owner) -> Result<Vec<BpfProgram>, Error> {
    let arch = std::env::consts::ARCH.try_into().map_err(|_| Error::Unavailable {
        cause: format!("the sandbox has no system call filter for {}", std::env::consts::ARCH),
        remedy: "Use an x86-64 or 64-bit Arm machine",
    })?;
    Ok(build(owner, arch).map_err(io::Error::other)?)
}

fn build(owner: Owner, arch: TargetArch) -> Result<Vec<BpfProgram>, BackendError> {
    let always = |calls: &[c_long]| calls.iter().map(|&call| (call, Vec::new())).collect::<Rules>();
    let (mut refused, mut absent) = (always(REFUSED), always(&ABSENT));
    refused.insert(SYS_clone, any_bit(0, &NAMESPACES.map(|flag| flag as u32))?);
    let other_family = SOCKET_FAMILIES
        .iter()
        .map(|&family| condition(0, Ne, family as u32))
        .collect::<Result<_, _>>()?;
    refused.insert(SYS_socket, vec![SeccompRule::new(other_family)?]);
    if owner == Owner::Nobody {
        // What the program writes is root's on disk, so it must not be able to leave a set-id program there.
        for &(call, argument) in MODES {
            refused.insert(call, any_bit(argument, &[S_ISUID, S_ISGID])?);
        }
        absent.insert(SYS_openat2, Vec::new());
    }
    let compile = |rules, errno| -> Result<BpfProgram, _> {
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), arch)?
            .try_into()
    };
    Ok(vec![compile(refused, EPERM)?, [without_x32(), compile(absent, ENOSYS)?].concat()])
}

fn condition(
    argument: u8,
    test: SeccompCmpOp,
    value: u32,
) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value.into())
}

fn any_bit(argument: u8, bits: &[u32]) -> Result<Vec<SeccompRule>, BackendError> {
    bits.iter()
        .map(|&bit| SeccompRule::new(vec![condition(argument, MaskedEq(bit.into()), bit)?]))
        .collect()
}

/// x86-64 can offer each call under a second number, with bit 30 set, which would pass a list of numbers.
fn without_x32() -> BpfProgram {
    let instruction =
        |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGE | BPF_K, 1, 1 << 30),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ]
}
