//! What the user gives to every agent of a study that is not built in.

use datapalate_sandbox::Limits;

use crate::Price;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each is `PATH[:INSIDE][:rw]`.
    pub mounts: Vec<String>,
    pub pass_env: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub no_sandbox: bool,
    pub limits: Limits,
    pub base_url: Option<String>,
    pub price: Option<Price>,
    /// Those that flags have set.
    pub budgets: datapalate_records::Limits,
}
