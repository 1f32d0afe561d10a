//! A built-in agent, which chooses in one look at the task and never sees a label or an item.

use datapalate_arena::{Selection, View};
use datapalate_records::Error;
use datapalate_tasks::{KindInfo, Protocol, Spec};

#[derive(Clone, Copy)]
pub struct Selector {
    pub name: &'static str,
    pub protocol: Protocol,
    /// What it hands in as its method, under `rank`.
    pub method: &'static str,
    pub suits: fn(KindInfo) -> bool,
    pub select: fn(&View) -> Result<Selection, Error>,
}

impl Selector {
    pub(crate) const fn writing(
        name: &'static str,
        suits: fn(KindInfo) -> bool,
        select: fn(&View) -> Result<Selection, Error>,
    ) -> Self {
        Self { name, protocol: Protocol::Optimize, method: "", suits, select }
    }

    pub fn plays(&self, spec: &Spec) -> bool {
        self.protocol == spec.protocol && spec.kind().is_ok_and(|kind| (self.suits)(kind.info()))
    }
}
