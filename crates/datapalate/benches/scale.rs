//! Times commands on some rows or items and on ten times as many, and reads their peak memory from
//! Linux's /proc. The model is tiny, so that its steady cost hides nothing that grows faster;
//! `check` has the default model's tokenizer.

#[path = "shared/memory.rs"]
mod memory;
#[path = "../tests/cli/tiny_model.rs"]
mod tiny_model;

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use datapalate_tasks::Task;
use serde_json::{Value, json};

const INIT: &str = "init task --kind chat --model model --eval eval.jsonl --eval-rows 1000000";

fn write(path: &Path, rows: impl Iterator<Item = Value>) {
    let mut writer = BufWriter::new(std::fs::File::create(path).unwrap());
    rows.for_each(|row| writeln!(writer, "{row}").unwrap());
    writer.flush().unwrap();
}

fn sums(numbers: Range<usize>) -> impl Iterator<Item = Value> {
    let digits = |number: usize| (number * 7_919 % 1_000_003 + 1_000_000).to_string();
    numbers.map(move |number| {
        json!({"prompt": format!("What ends {}?", digits(number)), "completion": digits(number)[5..]})
    })
}

/// The seconds and peak mebibytes of some commands, one after the other.
fn measure(folder: &Path, lines: &[&str]) -> (f64, f64) {
    let (clock, mut peak) = (Instant::now(), 0.0_f64);
    for line in lines {
        let mut command = Command::new(env!("CARGO_BIN_EXE_datapalate"));
        command.args(line.split(' ')).current_dir(folder).stdout(Stdio::null());
        command.env("DATAPALATE_STORE", "store").env("DATAPALATE_CACHE", "cache");
        let log = folder.join("log");
        let mut child = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            let now = memory::peak_mebibytes(&memory::status(&child.id().to_string()));
            peak = peak.max(now.unwrap_or_default());
            std::thread::sleep(Duration::from_millis(20));
        }
        assert!(child.wait().unwrap().success(), "{}", std::fs::read_to_string(log).unwrap());
    }
    (clock.elapsed().as_secs_f64(), peak)
}

/// `fill` writes the file that grows. The others have 200 rows.
fn compare(name: &str, count: usize, lines: &[&str], fill: impl Fn(&Path, usize)) {
    let [(time, peak), (ten_time, ten_peak)] = [count, 10 * count].map(|count| {
        let folder = tempfile::tempdir().unwrap();
        tiny_model::write(&folder.path().join("model"));
        write(&folder.path().join("rows.jsonl"), sums(0..200));
        write(&folder.path().join("eval.jsonl"), sums(500_000..500_200));
        fill(folder.path(), count);
        measure(folder.path(), lines)
    });
    println!(
        "{name:<16}{count:>7}{time:>8.1}{ten_time:>8.1}{:>7.1}{peak:>7.0}{ten_peak:>7.0}",
        ten_time / time
    );
}

fn main() {
    println!("{:<16}{:>7}{:>8}{:>8}{:>7}{:>7}{:>7}", "", "N", "s", "10N, s", "ratio", "MiB", "10N");
    let rows = |folder: &Path, count| write(&folder.join("rows.jsonl"), sums(0..count));
    compare("trained rows", 5_000, &[INIT, "compare task rows.jsonl"], rows);

    let study =
        [&format!("{INIT} --pool rows.jsonl"), "run task --agent random", "report --out r.html"];
    compare("pool rows", 40_000, &study, rows);
    compare("items", 5_000, &study, |folder, count| {
        write(&folder.join("rows.jsonl"), sums(0..1_000));
        write(&folder.join("eval.jsonl"), sums(500_000..500_000 + count));
    });

    let task = Task::open("tool-repair", None).unwrap();
    let check = ["init task --kind tool-calls --eval eval.jsonl", "check task rows.jsonl"];
    compare("checked rows", 80_000, &check, |folder, count| {
        let items = task.rows.target.iter().map(|item| item.to_json(task.kind));
        write(&folder.join("eval.jsonl"), items);
        let numbered = task.rows.pool.iter().cycle().zip(1_000_000..).take(count);
        // No two are equal, so the sets of ids and contents grow as they would on real data.
        let rows = numbered.map(|(row, number)| {
            let mut row = row.to_json(task.kind);
            row["id"] = json!(format!("row-{number}"));
            row["query"] = json!(format!("{} Ticket {number}.", row["query"].as_str().unwrap()));
            row
        });
        write(&folder.join("rows.jsonl"), rows);
    });
}
