//! Runs a peer's script.

use std::path::Path;
use std::process::Command;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// `script` lies in `benches`. It reads the workload from a file, and prints its outcome.
pub fn run<T: DeserializeOwned>(script: &str, workload: &impl Serialize) -> T {
    let python = std::env::var("DATAPALATE_TEST_PYTHON")
        .expect("set DATAPALATE_TEST_PYTHON to a Python with the packages in .ci/requirements.txt");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, serde_json::to_vec(workload).unwrap()).unwrap();
    let benches = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches");
    let printed = Command::new(python)
        .env("PYTHONPATH", benches.join("shared"))
        .args([Path::new("-B"), &benches.join(script), file.path()])
        .output()
        .unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    serde_json::from_slice(&printed.stdout).unwrap()
}
