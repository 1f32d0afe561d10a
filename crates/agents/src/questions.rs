use crate::{Select, Selector};

pub const GENERIC: Selector = Selector {
    name: "generic-question",
    kinds: &["knowledge"],
    select: Select::FromView(crate::random),
};
pub const GAPS: Selector = Selector {
    name: "fill-the-gap",
    kinds: &["knowledge"],
    select: Select::FromView(crate::random),
};
pub const HELPER: Selector = Selector {
    name: "helper-questions",
    kinds: &["knowledge"],
    select: Select::FromView(crate::random),
};
