//! Times `check` on 80,000 and 800,000 rows, and reads its peak memory from Linux's /proc.
//!
//! The agents' `data_stats` is the same pass over a file.

#[path = "shared/memory.rs"]
mod memory;

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use datapalate_tasks::Task;
use serde_json::{Value, json};

fn main() {
    let task = Task::open("tool-repair", None).unwrap();
    let mut times = Vec::new();
    for count in [80_000, 800_000] {
        let file = tempfile::NamedTempFile::with_suffix(".jsonl").unwrap();
        let mut writer = BufWriter::new(&file);
        for (row, number) in task.rows.pool.iter().cycle().zip(1_000_000..).take(count) {
            // No two are equal, so the sets of ids and contents grow as they would on real data.
            let mut row = row.to_json(task.kind);
            row["id"] = json!(format!("row-{number}"));
            row["query"] = json!(format!("{} Ticket {number}.", row["query"].as_str().unwrap()));
            writeln!(writer, "{row}").unwrap();
        }
        writer.flush().unwrap();

        let (clock, mut peak) = (Instant::now(), 0.0);
        let mut command = Command::new(env!("CARGO_BIN_EXE_datapalate"));
        command.args(["check", "tool-repair", "--json"]).arg(file.path()).stdout(Stdio::piped());
        let mut check = command.spawn().unwrap();
        while check.try_wait().unwrap().is_none() {
            peak = memory::peak_mebibytes(&memory::status(&check.id().to_string())).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(50));
        }
        let seconds = clock.elapsed().as_secs_f64();
        let result: Value =
            serde_json::from_slice(&check.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(result["rows"], count);
        println!("{count:>7} rows  {seconds:>6.1} s  {peak:>5.0} MiB");
        times.push(seconds);
    }
    println!("ten times the rows take {:.1} times as long", times[1] / times[0]);
}
