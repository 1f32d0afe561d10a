//! Compiles the thin client, which the library embeds so that users need only one binary.

use std::env::var;
use std::error::Error;
use std::process::Command;

const SOURCE: &str = "client/client.rs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rustc-check-cfg=cfg(thin_client)");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args([SOURCE, "--edition=2024", "--cfg=thin_client", "--target", &var("TARGET")?]);
    rustc.args([
        "-Copt-level=s",
        "-Cpanic=abort",
        "-Cstrip=symbols",
        "-o",
        &format!("{}/client", var("OUT_DIR")?),
    ]);
    // Whatever links the full binary for its target must link this one too.
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    if rustc.status()?.success() { Ok(()) } else { Err(format!("{SOURCE} did not compile").into()) }
}
