//! Each limit ends the program, and is given as the cause.

use datapalate_sandbox::Limit;

use crate::*;

const MEGABYTE: u64 = 1 << 20;

#[test]
fn time() {
    for isolation in BOTH {
        let output = Scene::with(isolation)
            .run(&["sh", "-c", "trap '' TERM; sleep 300"], Duration::from_millis(200), 99)
            .unwrap();
        assert_eq!((output.status, output.timed_out, output.limit), (137, true, Some(Limit::Time)));
    }
}

#[test]
fn output() {
    for isolation in BOTH {
        let mut scene = Scene::with(isolation);
        let run =
            |scene: &Scene, most| scene.run(&["printf", "0123456789"], PATIENCE, most).unwrap();
        assert_eq!((&*run(&scene, 10).text, run(&scene, 10).cut), ("0123456789", false));
        let output = run(&scene, 5);
        assert_eq!(
            (&*output.text, output.cut, output.limit),
            ("01\n[5 bytes left out]\n789", true, None)
        );

        scene.limits.output_bytes = 100_000;
        let output = scene.shell("yes");
        assert_eq!(
            (output.text.len(), output.limit, output.timed_out),
            (100_000, Some(Limit::Output), false)
        );
    }
}

#[test]
fn memory_is_summed_over_the_processes() {
    let mut scene = Scene::new();
    scene.limits.memory_bytes = 60 * MEGABYTE;
    let hold = |seconds| {
        format!("python3 -c 'import time; held = b\"x\" * (25 << 20); time.sleep({seconds})'")
    };
    scene.says(&hold(0.3));
    assert_eq!(scene.shell(&format!("{0} & {0} & {0}", hold(100.0))).limit, Some(Limit::Memory));
}

#[test]
fn memory_is_seen_in_a_process_that_hides_it() {
    let mut scene = Scene::new();
    scene.limits.memory_bytes = 40 * MEGABYTE;
    // It makes itself undumpable, and ends its first thread.
    let script = "import ctypes, threading, time\nc = ctypes.CDLL(None); c.prctl(4, 0, 0, 0, 0)\n\
                  def hold(): time.sleep(0.2); held = b'x' * (50 << 20); time.sleep(100)\n\
                  threading.Thread(target=hold).start(); c.pthread_exit(0)";
    assert_eq!(scene.python(script).limit, Some(Limit::Memory));
}

#[test]
fn memory_counts_shared_pages_once_and_unused_addresses_never() {
    let mut scene = Scene::new();
    scene.limits.memory_bytes = 60 * MEGABYTE;
    let script = "import mmap, os, time\nspace = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, 0)\nheld = b'x' * (25 << 20)\n\
                  os.fork(); os.fork(); time.sleep(0.5)";
    said(scene.python(script));
}

#[test]
fn memory_counts_tmp_which_also_has_a_size() {
    let mut scene = Scene::new();
    scene.limits.memory_bytes = 10 * MEGABYTE;
    assert_eq!(scene.shell("head -c 20M /dev/zero > /tmp/a; sleep 100").limit, Some(Limit::Memory));
    scene.limits.tmp_bytes = 2 * MEGABYTE;
    scene.says("head -c 2M /dev/zero > /tmp/a");
    scene.refuses("head -c 1500K /dev/zero > /tmp/a; head -c 1500K /dev/zero > ~/b", "No space");
}

#[test]
fn processes() {
    let mut scene = Scene::new();
    scene.limits.processes = 12;
    scene.says("for i in $(seq 11); do sleep 0.3 & done; wait");
    let output = scene.shell("for i in $(seq 40); do sleep 100 & echo $i; done; wait");
    assert_eq!(output.limit, Some(Limit::Processes));
    // The kernel held the line, however late the watch came.
    assert!(
        output.text.lines().filter(|line| line.parse::<u32>().is_ok()).count() <= 13,
        "{output:?}"
    );
}

#[test]
fn file_size() {
    let mut scene = Scene::new();
    scene.limits.file_bytes = MEGABYTE;
    assert_eq!(scene.shell("head -c 2M /dev/zero > /tmp/a").limit, Some(Limit::FileSize));
    assert_eq!(scene.shell("head -c 1000 /dev/zero > a; exit 1").limit, None);
    assert_eq!(scene.python("open('b', 'wb').write(bytes(2 << 20))").limit, Some(Limit::FileSize));
    assert_eq!(scene.at("workspace/b").metadata().unwrap().len(), MEGABYTE);
}

#[test]
fn disk_is_summed_over_the_files() {
    let mut scene = Scene::new();
    scene.limits.disk_bytes = Some(4 * MEGABYTE);
    scene.says("head -c 3000000 /dev/zero > a; sleep 0.2");
    assert_eq!(scene.shell("cp a b; sleep 100").limit, Some(Limit::Disk));
}
