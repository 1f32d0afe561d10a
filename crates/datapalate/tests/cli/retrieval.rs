//! The `retrieval` kind.
