use crate::{Select, Selector};

pub const BM25: Selector =
    Selector { name: "bm25", kinds: &["retrieval"], select: Select::FromView(crate::random) };
pub const DENSE: Selector =
    Selector { name: "dense", kinds: &["retrieval"], select: Select::FromView(crate::random) };
pub const DENSE_MARGIN: Selector = Selector {
    name: "dense-margin",
    kinds: &["retrieval"],
    select: Select::FromView(crate::random),
};
